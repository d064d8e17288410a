// Guard mode: a sampled block lies against an inaccessible page, with a pattern in the slack round
// it, and stays inaccessible for a while after it is freed. This finds damage; core/ reports it.
#pragma once

#include "block.h"

// These numbers are in the ledger and the fault probe.
enum fault_kind {
    FAULT_NONE,
    FAULT_USE_AFTER_FREE,
    FAULT_OVERFLOW,
    FAULT_UNDERFLOW,
    FAULT_DOUBLE_FREE,
    FAULT_INVALID_FREE,
};

struct damage {
    enum fault_kind kind;
    const char *address;
    const struct block *block;
};

// A zeroed block with its sample's address and size set, or NULL when no more guards can be had.
struct block *guard_allocate(size_t size, size_t alignment);

static inline bool guard_covers(const struct block *block) {
    return LOAD(&block->guard.state, RELAXED) != UNGUARDED;
}

// Takes over a guarded block that has been freed.
void guard_quarantine(struct block *block);

// Whether a guarded block's slack was written to.
struct damage guard_check_slack(const struct block *block);

// What is wrong with freeing a pointer that is no live block, and with an access that faulted. Both
// search every record, and are safe in a signal handler.
struct damage guard_check_stray(const void *pointer);
struct damage guard_check_access(const void *address);
