// What mappings and threads share: the draw, and a record that stays mapped for ever. They are
// sampled by address space, in the ledger's table alone: no event, probe or total of the heap.
#pragma once

#include "sample.h"

// Belongs to one thread, or to a table. Any thread may read `start` and `end`.
struct holding {
    struct pool_link link;
    _Atomic uintptr_t start, end;
    struct sample sample;
    // For a thread that has not yet started.
    struct capture creation;
    void *(*routine)(void *);
    void *argument;
    uint64_t detachments;
};

// A new record with its size and weight, or NULL if these `size` bytes are not sampled. It leaves
// the thread's gap for malloc alone.
struct holding *holding_draw(size_t size);

// NULL when there is no memory for one.
struct holding *holding_create(void);
void holding_destroy(struct holding *holding);

// Records its end, and destroys it.
void holding_end(struct holding *holding);

// NULL for 0. Indexes go up to holding_count().
struct holding *holding_at(uint32_t index);
uint32_t holding_count(void);
