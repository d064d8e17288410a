// The stretch of address space in which the tracked heap lies.
//
// It is chosen far from where the kernel places mappings, and is not reserved: a reservation would
// count against RLIMIT_AS and make an unprivileged mlockall fail. Whatever else lands in it is
// stepped over, so being in the window only means that a pointer may be ours.
#pragma once

#include "../base/base.h"

struct window {
    uintptr_t start;
    size_t length; // a power of two
};

extern HIDDEN struct window window;

// `mapped` is an address that the kernel chose, which shows how wide addresses are.
void window_choose(uintptr_t mapped, uint64_t random);

// Zeroed memory from one run of mappings that only grows. Returns an address or a negative error.
long window_carve(size_t length, size_t alignment);

// A range of addresses that we have never used, and have not mapped. NULL when none is left.
char *window_claim(size_t length);

// Gives carved pages back the state that they had when new.
long window_reset(char *start, size_t length);
