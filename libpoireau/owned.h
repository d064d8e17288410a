// Answers "is this pointer in our care?", for blocks in the tracked heap and for samples that were
// left in the next allocator.
#pragma once

#include "block.h"

// The range of pointers that take the cold path: everything until the library has started, then the
// tracked heap's window, and everything again once samples stay in the next allocator.
extern HIDDEN struct gate {
    uintptr_t start;
    size_t length; // written with one atomic store; a stale value is right for every older block
} owned_gate;

// The hot path.
static ALWAYS_INLINE bool owned_maybe(const void *pointer) {
    return UNLIKELY((uintptr_t)pointer - owned_gate.start < owned_gate.length);
}

void owned_start(bool divert);

// Whether new samples go to the tracked heap. Once stopped, diverting never resumes.
bool owned_diverting(void);
void owned_stop_diverting(void);

// Files a block under sample.address. False means no memory.
bool owned_add(struct block *block);

// Both return NULL for a pointer that is not ours.
struct block *owned_find(const void *pointer);
struct block *owned_take(const void *pointer);
