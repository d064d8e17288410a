// Fills in base/libc.h from a shared C library. One binary serves glibc and musl.
#pragma once

#include "../base/libc.h"

// Each returns false if the process has some other C library. They set `libc.object`, and whatever
// the two libraries keep under different names.
bool glibc_find(void);
bool musl_find(void);

#define FIND(name) (libc.name = (__typeof__(libc.name))symbols_in(libc.object, #name))
