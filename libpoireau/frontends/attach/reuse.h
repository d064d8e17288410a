// A pointer to `free` that the host copied to its heap or a register cannot be redirected, and a
// sample that it frees would stay live for ever. But the allocator soon hands the address out
// again. That ends the sample, and marks its stack as one whose totals cannot be trusted.
#pragma once

// Puts the check between the hooks and the allocator, in next_functions.
void reuse_watch(void);
