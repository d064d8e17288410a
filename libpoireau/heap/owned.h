// Answers "is this pointer a sample?", wherever the sample lies.
#pragma once

#include "block.h"

enum { OWNED_FILTER_BITS = 18 };

// How many samples have each hash. Whoever frees a block has learnt its address from the thread
// that allocated it, so the host's own ordering makes that count visible.
extern HIDDEN _Atomic uint8_t owned_filter[1 << OWNED_FILTER_BITS];

// Pointers with at least this count take the cold path: all of them until the library has started,
// and always in guard mode, which looks for invalid frees.
extern HIDDEN _Atomic uint8_t owned_threshold;

// Neighbouring blocks have neighbouring counts, so the filter costs little cache; the 1 mixes in
// high bits, which spreads page-aligned blocks.
static ALWAYS_INLINE _Atomic uint8_t *owned_count(const void *pointer) {
    enum { SHIFT = 32 - OWNED_FILTER_BITS, FACTOR = (1 << (SHIFT - 4)) + 1 };
    size_t hash;
#ifdef __x86_64__
    // Compilers spend twice as many instructions on this.
    __asm__("imul %2, %k1, %k0\n shr %3, %k0"
            : "=r"(hash)
            : "r"(pointer), "i"(FACTOR), "i"(SHIFT)
            : "cc");
#else
    hash = (uint32_t)(uintptr_t)pointer * FACTOR >> SHIFT;
#endif
    return &owned_filter[hash];
}

// The hot path.
static ALWAYS_INLINE bool owned_maybe(const void *pointer) {
#ifdef __x86_64__
    // Compilers fold no atomic load into a comparison.
    bool maybe;
    __asm__("cmpb %2, %1"
            : "=@ccae"(maybe)
            : "q"(LOAD(owned_count(pointer), RELAXED)), "m"(owned_threshold));
    return UNLIKELY(maybe);
#else
    return UNLIKELY(LOAD(owned_count(pointer), RELAXED) >= LOAD(&owned_threshold, RELAXED));
#endif
}

// The addresses that may be diverted blocks: all until the library has started, then the window's.
extern HIDDEN struct slow_path_range { _Atomic uintptr_t start, length; } owned_diverted_range;

// The hot path of calls that only ask about a block. It spares them a miss in the filter.
static ALWAYS_INLINE bool owned_maybe_diverted(const void *pointer) {
    return UNLIKELY((uintptr_t)pointer - LOAD(&owned_diverted_range.start, RELAXED) <=
                    LOAD(&owned_diverted_range.length, RELAXED));
}

// After owned_maybe, which in guard mode is true of every pointer. Of those that are no sample,
// only one into the window is checked for a bad free.
static ALWAYS_INLINE bool owned_concerns_free(const void *pointer) {
    return LOAD(owned_count(pointer), RELAXED) || owned_maybe_diverted(pointer);
}

// Lets other pointers take the hot paths, except that free may go on looking for invalid ones.
void owned_start(bool checks_strays);

// Registers a block under sample.address. False means no memory.
bool owned_add(struct block *block);

// Both return NULL for a pointer that is not a sample.
struct block *owned_find(const void *pointer);
struct block *owned_take(const void *pointer);
