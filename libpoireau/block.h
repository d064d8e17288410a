// The private record of one block, and lock-free lists of such records. Records are never unmapped
// and lie apart from the blocks, so neither an overflow nor a reader of the ledger can reach them.
#pragma once

#include "base.h"

// When and where a call was made.
struct moment {
    uint64_t time;
    uint32_t thread;
    uint32_t stack; // an offset in the ledger, or 0
};

struct sample {
    uint64_t id;    // 0: the block is in our care but is not a sample
    uint64_t image; // the process image that owns it
    char *address;
    size_t size;
    uint64_t weight;
    struct moment born;
    uint32_t tally; // an offset in the ledger, or 0
};

enum guard_state { UNGUARDED, GUARDED, QUARANTINED };

struct block {
    struct sample sample;
    size_t usable;
    char *slot;          // NULL: the block is in the next allocator
    size_t capacity;     // the slot's length
    size_t mapped;       // how much of the slot is mapped
    struct moment freed; // guard mode only
    uint64_t cell_image; // the image whose ledger holds `cell`
    uint32_t cell;       // this record's place in the ledger's table
    uint32_t index;      // from 1
    _Atomic uint32_t next;
    bool needs_reset; // its owner may have changed the pages' attributes
    bool guard_is_mapping;
    _Atomic enum guard_state guard;
};

// Last in, first out. The high half counts changes, so that a stale pop fails. Zero is empty.
typedef _Atomic uint64_t block_list;

void block_push(block_list *list, struct block *block);
struct block *block_pop(block_list *list);

// A record with no slot, or NULL when there is no memory for one.
struct block *block_create(void);
void block_destroy(struct block *block);

// NULL for 0 and for an index that has no record yet.
struct block *block_at(uint32_t index);
