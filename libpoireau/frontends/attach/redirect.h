// Sends a running program's calls to our hooks. Each hook forwards to the very function that it
// replaces, so the program is right after any part of this. The caller holds the loader's lock.
#pragma once

#include <stdbool.h>

// Picks the functions, from next.h as lookup_next_functions left it.
void redirect_choose(void);

// False if the allocator's symbols cannot be changed, and then no allocation is redirected.
bool redirect_calls(void);
