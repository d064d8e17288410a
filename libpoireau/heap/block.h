// The private record of one block. Records are never unmapped and lie apart from the blocks, so
// neither an overflow nor a writer of the ledger can reach them.
//
//                block_create                 owned_add
//      SPARE ------------------> HELD ---------------------> REGISTERED
//        ^    <---------------- |  ^  <---------------------
//               block_destroy   |  |          owned_take
//                               |  |
//      heap_release, and        v  |   heap_allocate, guard_allocate, and
//      guard_quarantine         SHELVED   the end of quarantine
//
// A HELD record belongs to the one thread that took it. A REGISTERED one belongs to whichever
// thread the host lets use the block. SPARE and SHELVED ones belong to their list; the latter keep
// a slot.
#pragma once

#include "../base/pool.h"

// These numbers are in the ledger. runtimes/agent.h has those of the collected heaps.
enum block_kind { BLOCK_MALLOC, BLOCK_MAPPING, BLOCK_THREAD, BLOCK_FIRST_COLLECTED };

enum block_state { BLOCK_SPARE, BLOCK_HELD, BLOCK_REGISTERED, BLOCK_SHELVED };
enum guard_state { UNGUARDED, GUARDED, QUARANTINED };

// When and where a call was made, as the ledger has it.
struct moment {
    uint64_t time, place;
};

// Written by core/ and ledger/.
struct sample {
    uint64_t id;
    uint64_t image; // the process image whose ledger `site` and `cell` refer to
    char *address;
    size_t size;
    uint64_t weight, period;
    struct moment born;
    uint32_t site; // the index of its stack's record; 0: it is not in the ledger
    uint32_t cell; // an offset, kept when the record is reused
};

// Written by heap/.
struct slot {
    char *start; // NULL: the block is in the next allocator
    size_t capacity;
};

// Written by heap/guard.c.
struct guard {
    _Atomic uint8_t state; // enum guard_state
    bool is_mapping;
};

struct block {
    struct pool_link link;
    struct sample sample;
    struct slot slot;
    struct moment freed; // for guard mode's reports
    struct guard guard;
    uint8_t state; // enum block_state
};

static inline void block_change(struct block *block, enum block_state from, enum block_state to) {
    INVARIANT(block->state == from);
    block->state = to;
}

// A record with no slot, or NULL when there is no memory for one.
struct block *block_create(void);
void block_destroy(struct block *block);

// Lists of records that keep their slots.
void block_shelve(pool_list *list, struct block *block);
struct block *block_unshelve(pool_list *list);

// NULL for 0 and for an index that has no record yet.
struct block *block_at(uint32_t index);
