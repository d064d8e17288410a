#include "totals.h"

#include <string.h>

enum { MOST_CATCH_UPS = 16 };

struct sums {
    uint64_t samples, sampled_bytes, bytes, objects;
    uint128 variance;
};

static struct sums sums_of(const struct sample *sample) {
    const uint64_t one = UINT64_C(1) << LEDGER_OBJECT_FRACTION_BITS;
    uint64_t size = sample->size, weight = sample->weight;
    return (struct sums){1, size, weight, weight == size ? one : (weight * one + size / 2) / size,
                         (uint128)weight * (weight - size)};
}

static struct sums read_sums(const struct ledger_totals *totals) {
    return (struct sums){LOAD(&totals->samples, RELAXED), LOAD(&totals->sampled_bytes, RELAXED),
                         LOAD(&totals->bytes, RELAXED), LOAD(&totals->objects, RELAXED),
                         (uint128)LOAD(&totals->variance_high, RELAXED) << 64 |
                             LOAD(&totals->variance_low, RELAXED)};
}

static ALWAYS_INLINE void add_sums(struct ledger_totals *totals, struct sums sums) {
    ADD(&totals->samples, sums.samples, RELAXED);
    ADD(&totals->sampled_bytes, sums.sampled_bytes, RELAXED);
    ADD(&totals->bytes, sums.bytes, RELAXED);
    ADD(&totals->objects, sums.objects, RELAXED);
    uint64_t low = (uint64_t)sums.variance;
    uint64_t high = (sums.variance + (low ? ADD(&totals->variance_low, low, RELAXED) : 0)) >> 64;
    if (high)
        ADD(&totals->variance_high, high, RELAXED);
}

// Before its first change after a peak, a stack saves what it held then.
static void save_peak(const struct records *records, struct ledger_stack *stack) {
    uint64_t peak = LOAD(&records->store->header->peaks, RELAXED);
    if (LOAD(&stack->peak, RELAXED) == peak)
        return;
    struct sums freed = read_sums(&stack->freed), all = read_sums(&stack->allocated);
    uint128 variance = all.variance - freed.variance;
    STORE(&stack->at_peak.samples, all.samples - freed.samples, RELAXED);
    STORE(&stack->at_peak.sampled_bytes, all.sampled_bytes - freed.sampled_bytes, RELAXED);
    STORE(&stack->at_peak.bytes, all.bytes - freed.bytes, RELAXED);
    STORE(&stack->at_peak.objects, all.objects - freed.objects, RELAXED);
    STORE(&stack->at_peak.variance_low, (uint64_t)variance, RELAXED);
    STORE(&stack->at_peak.variance_high, (uint64_t)(variance >> 64), RELAXED);
    STORE(&stack->peak, peak, RELEASE); // for the analyzer
}

static void begin_history(struct records *records, struct record *site, uint64_t level) {
    struct record *record = records_create(records, LEDGER_HISTORY, sizeof(struct ledger_history));
    if (!record)
        return;
    struct ledger_history *content = memset(records_content(records, record), 0, sizeof *content);
    struct ledger_stack *stack = records_content(records, site);
    content->stack = records_reference(site);
    history_begin(&content->history, LOAD(&site->live_since, RELAXED), level);
    STORE(&content->tag, LEDGER_TAG(LEDGER_HISTORY), RELEASE); // for the analyzer
    STORE(&stack->history, record->offset, RELEASE);           // likewise
    STORE(&site->history, record->link.index, RELEASE);
}

static struct history *history_of(struct records *records, struct record *site) {
    // Pairs with begin_history.
    struct record *record = records_at(records, LOAD(&site->history, ACQUIRE));
    return record ? &((struct ledger_history *)records_content(records, record))->history : NULL;
}

// The thread that raises `history_requests` from zero is the only writer, and catches up for those
// that come meanwhile. False if they come too fast: the history then lags until the next change.
static bool write_level(struct records *records, struct record *site, uint64_t before,
                        uint64_t now) {
    // All operations on the count pair with each other.
    if (ADD(&site->history_requests, 1, ACQUIRE_RELEASE))
        return true;
    if (!history_of(records, site))
        begin_history(records, site, before);
    struct history *history = history_of(records, site);
    uint32_t seen = 1;
    for (int round = 0; history && round < MOST_CATCH_UPS; round++) {
        history_record(history, now, LOAD(&site->level, RELAXED));
        if (CAS(&site->history_requests, &seen, 0, ACQUIRE_RELEASE))
            return true;
    }
    EXCHANGE(&site->history_requests, 0, ACQUIRE_RELEASE);
    return false;
}

void totals_change_level(struct records *records, struct record *site, const struct sample *born,
                         const struct sample *freed, uint64_t now) {
    uint64_t change = (born ? born->weight : 0) - (freed ? freed->weight : 0);
    uint64_t before = ADD(&site->level, change, RELAXED);
    if (!before)
        STORE(&site->live_since, now, RELAXED);
    if (!LOAD(&site->history, RELAXED) &&
        now < LOAD(&site->live_since, RELAXED) + HISTORY_WORTH_NANOSECONDS)
        return;
    bool is_written = write_level(records, site, before, now);
    struct history *history = freed ? history_of(records, site) : NULL;
    if (history)
        history_count_death(history, now - smaller(now, freed->born.time), freed->weight);
    if (!is_written || (freed && !history))
        ADD(&records->store->header->dropped_updates, 1, RELAXED);
}

void totals_add(struct records *records, struct record *site, const struct sample *sample) {
    struct ledger_stack *stack = records_content(records, site);
    save_peak(records, stack);
    add_sums(&stack->allocated, sums_of(sample));
}

void totals_remove(struct records *records, struct record *site, const struct sample *sample,
                   uint64_t now) {
    struct ledger_stack *stack = records_content(records, site);
    save_peak(records, stack);
    add_sums(&stack->freed, sums_of(sample));
    uint64_t microseconds = (now - smaller(now, sample->born.time) + 500) / 1000;
    if (microseconds)
        ADD(&stack->lifetime_microseconds, microseconds, RELAXED);
}

bool totals_in_peak(const struct records *records, const struct record *site) {
    const struct ledger_stack *stack = records_content(records, site);
    return LOAD(&stack->peak, RELAXED) == LOAD(&records->store->header->peaks, RELAXED) &&
           LOAD(&stack->at_peak.samples, RELAXED) > 0;
}

void totals_merge_evicted(struct records *records, struct record *site, struct record *merged) {
    INVARIANT(LOAD(&site->level, RELAXED) == 0);
    struct ledger_stack *stack = records_content(records, site);
    STORE(&stack->tag, 0, RELAXED);
    struct sums freed = read_sums(&stack->freed);
    if (merged && freed.samples) {
        struct ledger_stack *rest = records_content(records, merged);
        save_peak(records, rest);
        add_sums(&rest->allocated, freed);
        add_sums(&rest->freed, freed);
        ADD(&rest->lifetime_microseconds, LOAD(&stack->lifetime_microseconds, RELAXED), RELAXED);
    }
    struct record *history = records_at(records, EXCHANGE(&site->history, 0, RELAXED));
    if (history)
        records_free(records, history);
}
