// The tracked heap. It takes no lock, leaves errno alone, and may refuse any request.
//
// Each block has a slot of its size class. Slots are carved from one run of mappings and reused,
// and a freed slot's pages go back to the kernel unless the warm cache has room. A huge block has
// a mapping of its own, as in glibc, so the kernel accounts for it and mremap can move it.
#pragma once

#include "block.h"

enum { HEAP_ALIGNMENT = 16 };

#define HEAP_HUGE_SIZE (32 * MIB)
#define HEAP_WARM_BYTES (8 * MIB)

struct heap_request {
    size_t usable;
    size_t alignment; // a power of two for the aligned family, else 0
    bool zeroed;
    bool growing; // leave room to double in place
};

// Sets the block's sample.address and usable. On NULL, *error says why.
struct block *heap_allocate(struct heap_request request, int *error);

// Resizes without copying. Returns the same block, a new one that has taken over its pages (the old
// one must still be released), or NULL with nothing changed.
struct block *heap_resize(struct block *block, size_t usable);

void heap_release(struct block *block);

// Address space has become precious: unmaps large free slots, now and as they are freed.
void heap_shrink(void);

static inline bool heap_is_huge(const struct block *block) {
    return block->capacity > HEAP_HUGE_SIZE;
}
