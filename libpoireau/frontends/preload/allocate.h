// The cold paths of allocating and freeing: a call whose countdown has expired, or whose pointer
// may be a sample.
#pragma once

#include "../../core/sample.h"
#include "next.h"

struct request {
    enum next_index function; // malloc, calloc or one of the aligned family
    size_t size;
    size_t alignment;   // aligned family only
    size_t count, each; // calloc only
    int error;          // out: what posix_memalign returns
};

void *allocate_slowly(struct request *request);

// For a block from a function of the allocator's own, which may or may not have called malloc.
// `position` is sampler_position as it was before that call.
void *sample_unless_seen(void *block, size_t size, uint64_t position);

// Ends the sample, if the pointer is one. False means that the caller must pass the pointer on.
bool free_if_diverted(void *pointer);

// NULL for a block of the next allocator's.
const struct block *find_diverted(const void *pointer);
