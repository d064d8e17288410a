// The cold paths: what happens to a call that is sampled, or that names a block in our care.
// Whenever there is no room, the call goes to the next allocator and is counted as declined.
#pragma once

#include "block.h"
#include "next.h"

struct request {
    enum next_index function; // malloc, calloc or one of the aligned family
    size_t size;
    size_t alignment;   // aligned family only
    size_t count, each; // calloc only
    int error;          // out: what posix_memalign returns
};

// For a call whose countdown has expired.
void *sample_allocate(struct request *request);

// For a realloc whose pointer may be ours or whose countdown has expired.
void *sample_reallocate(void *old, size_t size, bool expired);

// True if the block was in the tracked heap. Otherwise the caller must pass it on.
bool sample_free(void *pointer);

// Takes a block out of our care, for an extension that resizes it. `moved_to` is its new address.
void sample_give_up(struct block *block, const void *moved_to, size_t size);
