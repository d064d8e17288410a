// Finds the definitions that come after ours, and studies the allocator among them.
#pragma once

// Fills in all of next.h. The caller has run libc_start.
void lookup_next_functions(void);
