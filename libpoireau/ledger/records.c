#include "records.h"

enum { LOOKS_PER_EVICTION = 32 };

struct record *records_find(struct records *records, uint64_t key) {
    struct record *record = records_at(records, table_find(&records->by_key, key));
    uint32_t references = record ? LOAD(&record->references, RELAXED) : 0;
    // Pairs with the store in records_publish.
    while (references && !CAS(&record->references, &references, references + 1, ACQUIRE)) {
    }
    if (!references)
        return NULL;
    if (record->key != key) { // it was reused between the look-up and the hold
        records_release(record);
        return NULL;
    }
    STORE(&record->was_used, true, RELAXED);
    return record;
}

struct record *records_create(struct records *records, enum ledger_record kind, size_t length) {
    size_t cells = class_ceiling(round_up(length, LEDGER_CELL) / LEDGER_CELL);
    if (size_class(cells) >= RECORD_CLASSES)
        return NULL;
    struct record *record = pool_pop(&records->pool, &records->free[size_class(cells)]);
    if (!record) {
        uint32_t offset = store_reserve(records->store, cells * LEDGER_CELL);
        if (!offset || !(record = pool_add(&records->pool)))
            return NULL;
        record->offset = offset;
        record->length = (uint32_t)(cells * LEDGER_CELL);
    }
    INVARIANT(LOAD(&record->references, RELAXED) == 0);
    record->kind = kind;
    record->generation = (record->generation + 1) % (1U << LEDGER_GENERATION_BITS);
    ADD(&records->bytes, record->length, RELAXED);
    return record;
}

void records_publish(struct records *records, struct record *record, uint64_t key) {
    record->key = key;
    STORE(&record->was_used, true, RELAXED);
    STORE(&record->references, 2, RELEASE);
    // Two threads may publish the same key. Both records work, and readers join them.
    table_add(&records->by_key, key, record->link.index);
}

static struct record *advance_hand(struct records *records) {
    uint32_t index = ADD(&records->hand, 1, RELAXED) + 1;
    if (index <= LOAD(&records->pool.count, RELAXED))
        return records_at(records, index);
    if (CAS(&records->hand, &index, 0, RELAXED))
        STORE(&records->needed_last_round, EXCHANGE(&records->needed_this_round, 0, RELAXED),
              RELAXED);
    return NULL;
}

struct record *records_evict(struct records *records, size_t idle_budget,
                             bool (*is_needed)(const struct records *, const struct record *)) {
    size_t needed = larger(LOAD(&records->needed_last_round, RELAXED),
                           LOAD(&records->needed_this_round, RELAXED));
    if (LOAD(&records->bytes, RELAXED) <= needed + idle_budget)
        return NULL;
    for (int looks = 0; looks < LOOKS_PER_EVICTION; looks++) {
        struct record *record = advance_hand(records);
        uint32_t references = record ? LOAD(&record->references, RELAXED) : 0;
        // Our reference keeps it from being reused meanwhile. Pairs with records_publish.
        if (!references || !CAS(&record->references, &references, references + 1, ACQUIRE))
            continue;
        uint32_t only_ours = 2;
        if (references > 1 || is_needed(records, record)) {
            size_t history = LOAD(&record->history, RELAXED) ? sizeof(struct ledger_history) : 0;
            ADD(&records->needed_this_round, record->length + history, RELAXED);
        } else if (!EXCHANGE(&record->was_used, false, RELAXED) &&
                   // Pairs with records_release.
                   CAS(&record->references, &only_ours, 0, ACQUIRE)) {
            table_remove(&records->by_key, record->key, record->link.index);
            return record;
        }
        records_release(record);
    }
    return NULL;
}

void records_free(struct records *records, struct record *record) {
    STORE((_Atomic uint64_t *)records_content(records, record), 0, RELAXED); // its tag
    SUBTRACT(&records->bytes, record->length, RELAXED);
    pool_push(&records->free[size_class(record->length / LEDGER_CELL)], &record->link);
}
