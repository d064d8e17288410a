// The private side of the ledger's stacks, modules and histories: finds each by its key, and reuses
// the space of those that nothing holds, so that the ledger's size follows what is live.
//
// `references` is 0 for a record that is free or belongs to one thread, 1 for one that is only
// cached, and one more for each user. Only the thread that takes it from 1 to 0 may dismantle it.
#pragma once

#include "../base/pool.h"
#include "../base/table.h"
#include "store.h"

struct record {
    struct pool_link link;
    _Atomic uint32_t references;
    atomic_bool was_used; // since the search for idle ones last came by
    uint8_t kind;         // enum ledger_record
    // These change only while `references` is 0.
    uint8_t block_kind;
    uint8_t depth;
    uint32_t offset, length; // of its space in the ledger, which it keeps for ever
    uint32_t generation;
    _Atomic uint32_t history; // a stack's: the index of a record that it owns, or 0
    uint64_t key;
    // For a stack (totals.c): its live bytes, and when they were last zero.
    _Atomic uint64_t level, live_since;
    _Atomic uint32_t history_requests;
};

enum { RECORD_CLASSES = 32 };

struct records {
    struct store *store;
    struct pool pool;
    struct table by_key;
    pool_list free[RECORD_CLASSES];
    _Atomic uint64_t bytes; // of those that are not free
    // The search for idle records goes round the pool. These are hints for it.
    _Atomic uint32_t hand;
    _Atomic uint64_t needed_last_round, needed_this_round;
};

// Keys are above 1. Returns the record, held, or NULL.
struct record *records_find(struct records *records, uint64_t key);

// A record that belongs to the caller, with space for `length` bytes of any content. May be NULL.
struct record *records_create(struct records *records, enum ledger_record kind, size_t length);

// Lets other threads find it. The caller keeps a reference.
void records_publish(struct records *records, struct record *record, uint64_t key);

// Pairs with the acquire in records_evict, so that a user's writes come before the dismantling.
static inline void records_release(struct record *record) {
    INVARIANT(LOAD(&record->references, RELAXED) >= 2);
    SUBTRACT(&record->references, 1, RELEASE);
}

// While idle records take more than `idle_budget` bytes, returns one that now belongs to the
// caller. It looks at only a few, and keeps those that `is_needed` picks.
struct record *records_evict(struct records *records, size_t idle_budget,
                             bool (*is_needed)(const struct records *, const struct record *));

// For a record that belongs to the caller.
void records_free(struct records *records, struct record *record);

static inline struct record *records_at(struct records *records, uint32_t index) {
    return index ? pool_at(&records->pool, index) : NULL;
}

static inline void *records_content(const struct records *records, const struct record *record) {
    return store_at(records->store, record->offset);
}

// The low part of a place.
static inline uint64_t records_reference(const struct record *record) {
    return (uint64_t)record->generation << LEDGER_CELL_BITS | record->offset / LEDGER_CELL;
}
