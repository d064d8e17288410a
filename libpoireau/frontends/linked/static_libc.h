// A static program has no symbol tables to search, and no loader to list its objects.
#pragma once

#include "../../base/libc.h"

// Does the job of libc_start in a static program. False in any other.
bool static_libc_start(void);
