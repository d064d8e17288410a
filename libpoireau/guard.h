// Guard mode: a sampled block lies against an inaccessible page, with a pattern in the slack round
// it, and stays inaccessible for a while after it is freed.
#pragma once

#include "block.h"

// A zeroed block, or NULL when no more guards can be had.
struct block *guard_allocate(size_t size, size_t alignment);

// Takes over a guarded block that has been freed.
void guard_quarantine(struct block *block);

// Reports and aborts if a guarded block's slack was written to.
void guard_check(const struct block *block);

// Reports and aborts if a pointer that is no live block lies in a guarded slot.
void guard_check_stray(const void *pointer);

// The guarded or quarantined block whose slot holds `address`. Slow, and safe in a signal handler.
struct block *guard_owner(const void *address);
