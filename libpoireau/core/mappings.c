#include "mappings.h"

#include "../base/libc.h"
#include "../base/table.h"
#include "holding.h"
#include "lifecycle.h"

// A range of at least 2^L bytes, and under twice that, has level L. Its key is its level and the
// cell of 2^L bytes that it starts in. Ranges do not overlap, so no two have one key.
enum { LEVEL_BITS = 6, CELLS_REACHED = 2 };

static struct table table;
static _Atomic uint64_t levels_used; // a bit each; the table orders the records themselves

static uint64_t key_of(unsigned level, uintptr_t cell) { return cell << LEVEL_BITS | level; }

static void enlist(struct holding *range) {
    uintptr_t start = (uintptr_t)range->sample.address;
    unsigned level = floor_log2(range->sample.size);
    STORE(&range->start, start, RELAXED);
    STORE(&range->end, start + range->sample.size, RELAXED);
    atomic_fetch_or_explicit(&levels_used, UINT64_C(1) << level, RELAXED);
    if (!table_add(&table, key_of(level, start >> level), range->link.index))
        holding_end(range);
}

static struct holding *piece_of(const struct sample *whole, uintptr_t start, uintptr_t end) {
    struct holding *piece = start < end && whole->image == process.image ? holding_create() : NULL;
    if (piece) {
        SCOPED_REENTRY_GUARD;
        piece->sample.address = (char *)start;
        piece->sample.size = end - start;
        piece->sample.weight = (uint128)whole->weight * (end - start) / whole->size;
        piece->sample.period = whole->period;
        ledger_add_piece(whole, &piece->sample);
    }
    return piece;
}

// The record may be another thread's, or spare, until it has been taken from the table.
static void cut(struct holding *range, uintptr_t start, uintptr_t end) {
    uintptr_t first = range ? LOAD(&range->start, RELAXED) : 0;
    uintptr_t last = range ? LOAD(&range->end, RELAXED) : 0;
    if (first >= last || first >= end || last <= start)
        return;
    unsigned level = floor_log2(last - first);
    if (!table_remove(&table, key_of(level, first >> level), range->link.index))
        return;
    first = (uintptr_t)range->sample.address;
    last = first + range->sample.size;
    struct holding *below = piece_of(&range->sample, first, smaller(start, last));
    struct holding *above = piece_of(&range->sample, larger(end, first), last);
    holding_end(range);
    if (below)
        enlist(below);
    if (above)
        enlist(above);
}

void mappings_remove(void *address, size_t length) {
    uintptr_t start = (uintptr_t)address, end = start + round_up(length, page_size);
    uint64_t levels = LOAD(&levels_used, RELAXED);
    if (!levels || end <= start || start % page_size || !lifecycle_ready())
        return;
    uint32_t count = holding_count();
    // For a long range it is quicker to look at every record than at every cell.
    if ((end - start) >> __builtin_ctzll(levels) > count) {
        for (uint32_t index = 1; index <= count; index++)
            cut(holding_at(index), start, end);
        return;
    }
    for (; levels; levels &= levels - 1) {
        unsigned level = (unsigned)__builtin_ctzll(levels);
        uintptr_t cell = larger(start >> level, CELLS_REACHED) - CELLS_REACHED;
        for (; cell <= (end - 1) >> level; cell++)
            cut(holding_at(table_find(&table, key_of(level, cell))), start, end);
    }
}

void mappings_add(void *address, size_t length, bool may_sample) {
    mappings_remove(address, length);
    struct holding *range = may_sample ? holding_draw(round_up(length, page_size)) : NULL;
    if (range) {
        SCOPED_CALL(call, BLOCK_MAPPING);
        range->sample.address = address;
        ledger_record(NULL, LEDGER_ALLOCATE, &range->sample, &call);
        enlist(range);
    }
}
