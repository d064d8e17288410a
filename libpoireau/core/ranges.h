// A set of sampled address ranges: one for mappings, and one for threads. They appear only in the
// ledger's table and their stacks' totals, and have no events or probes.
//
// Any thread may ask for a change, and none waits. A change joins a queue. The thread that finds
// the queue idle becomes the only writer, and applies changes in order until there are none left.
#pragma once

#include "range_tree.h"
#include "sample.h"

// A sampled range, or a queued removal. It belongs to its creator, and once queued to the writer.
struct range {
    struct pool_link link;
    struct range_node node;
    struct range_queue *queue;
    struct range *next; // in the queue
    uint64_t serial;    // a sample's number; for a removal, the last that it applies to
    bool is_removal;
    struct sample sample;
};

struct ranges {
    struct pool pool; // of struct range
    pool_list spare;
    _Atomic uint64_t last_serial;
    _Atomic(struct range_queue *) queue; // each image gets a new one, at its first sample
};

// A record with its size and weight, or NULL if these `size` bytes are not sampled. Give it to
// ranges_add or ranges_discard. The thread's countdown for malloc is not used.
struct range *ranges_draw(struct ranges *set, size_t size);
void ranges_discard(struct ranges *set, struct range *range);

// For a sample that is in the ledger. It replaces whatever it overlaps.
void ranges_add(struct ranges *set, struct range *range, uintptr_t start, uintptr_t end);

// Read this before a call that frees addresses. Another thread may be given them before the call
// returns, and its sample then has a later serial.
static inline uint64_t ranges_last_serial(struct ranges *set) {
    return LOAD(&set->last_serial, RELAXED);
}

// Cuts these addresses out of the samples up to `last_serial`. What is left of a sample keeps its
// stack and its age.
void ranges_remove(struct ranges *set, uintptr_t start, uintptr_t end, uint64_t last_serial);
