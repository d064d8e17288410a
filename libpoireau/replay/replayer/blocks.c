#include "blocks.h"

#include "support.h"

#include <sys/mman.h>

enum { FIRST_BITS = 12, MOST_SLOTS = 1 << 30 };

// Linear probing, at most half full.
static struct block *table;
static unsigned bits;
static size_t count;

static struct {
    uint32_t *spare; // those that are ready, then those that wait
    size_t ready, waiting;
    uint32_t highest;
} slots;

// Blocks that are neighbours get neighbouring places, which saves most cache misses.
static inline size_t home(uint64_t address) {
    size_t scattered = (address >> 10) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
    return (scattered + (address >> 6 & 15)) & (((size_t)1 << bits) - 1);
}

static inline size_t after(size_t place) { return (place + 1) & (((size_t)1 << bits) - 1); }

static void insert(struct block block) {
    size_t place = home(block.address);
    while (table[place].slot)
        place = after(place);
    table[place] = block;
}

static void grow(void) {
    struct block *old = table;
    size_t places = old ? (size_t)1 << bits : 0;
    bits = old ? bits + 1 : FIRST_BITS;
    table = reserve(sizeof *table << bits);
    madvise(table, sizeof *table << bits, MADV_HUGEPAGE);
    for (size_t place = 0; place < places; place++)
        if (old[place].slot)
            insert(old[place]);
    if (old)
        munmap(old, places * sizeof *old);
}

void blocks_put(struct block block) {
    if (2 * ++count > (size_t)1 << bits)
        grow();
    insert(block);
}

struct block blocks_take(uint64_t address) {
    if (!count)
        return (struct block){0};
    size_t hole = home(address);
    while (table[hole].slot && table[hole].address != address)
        hole = after(hole);
    struct block found = table[hole];
    if (!found.slot)
        return (struct block){0};
    size_t mask = ((size_t)1 << bits) - 1;
    for (size_t place = after(hole); table[place].slot; place = after(place))
        if (((place - home(table[place].address)) & mask) >= ((place - hole) & mask)) {
            table[hole] = table[place];
            hole = place;
        }
    table[hole].slot = 0;
    count--;
    return found;
}

uint32_t slots_new(void) {
    if (!slots.ready) {
        if (slots.highest == MOST_SLOTS - 1)
            fail("it has over a thousand million live blocks");
        return ++slots.highest;
    }
    uint32_t slot = slots.spare[--slots.ready];
    slots.spare[slots.ready] = slots.spare[slots.ready + slots.waiting];
    return slot;
}

void slots_return(uint32_t slot) {
    if (!slots.spare)
        slots.spare = reserve(MOST_SLOTS * sizeof *slots.spare);
    slots.spare[slots.ready + slots.waiting++] = slot;
}

void slots_recycle(void) {
    slots.ready += slots.waiting;
    slots.waiting = 0;
}

uint32_t slots_needed(void) { return slots.highest + 1; }
