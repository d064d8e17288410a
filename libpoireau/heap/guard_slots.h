// Whole pages for guard mode's blocks. A slot is new or reset when it is handed out, so it reads as
// zero. A huge one is a mapping of its own, as in glibc, so that the kernel accounts for it.
#pragma once

#include "block.h"

// A record whose slot has at least `length` bytes mapped, from a page boundary. It may refuse.
struct block *guard_slots_take(size_t length);

// Takes back a slot in any state of protection. `length` is how much of a huge one is still mapped.
void guard_slots_release(struct block *block, size_t length);

static inline bool guard_slots_is_huge(size_t length) { return length > 32 * MIB; }
