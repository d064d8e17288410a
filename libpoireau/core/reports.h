// Blocks that the program reports through poireau.h. They always stay where they are.
#pragma once

#include "../base/base.h"

// A call into the program's allocator, during which nothing else is sampled on this thread. So an
// allocator that is built on malloc or mmap has its blocks counted once.
struct reported_call {
    const struct reports *reports;
    void *old;
    struct block *sample; // of `old`
    uint64_t countdown;
};

// A linked-in sampler uses those of a preloaded library if there is one, so that there is one
// ledger. The two may be of different releases.
enum { REPORTS_INTERFACE = 1 };

struct reports {
    void (*allocated)(void *block, size_t size);
    void (*freeing)(void *block);
    void (*begin)(struct reported_call *, void *old); // `old` is the block being resized, or NULL
    void (*end)(struct reported_call *, void *block, size_t size);
};

extern HIDDEN const struct reports reports;
