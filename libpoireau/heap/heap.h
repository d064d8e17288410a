// The tracked heap, for small samples. It takes no lock, and may refuse any request.
//
// Each block has a slot of its size class. Slots are carved from one run of mappings and reused. A
// page with no block left in it goes back to the kernel, once a few others have emptied after it.
#pragma once

#include "block.h"

enum { HEAP_ALIGNMENT = 16 };

// Large blocks stay in place, since they set the next allocator's thresholds and page faults. So do
// page-aligned ones, whose owners often change their pages' attributes.
bool heap_takes(size_t size, size_t alignment);

// `alignment` is a power of two, or 0. Sets the block's sample.address. On NULL, *error says why,
// or is 0 if the slot's page was on its way back to the kernel.
struct block *heap_allocate(size_t size, size_t alignment, int *error);

void heap_release(struct block *block);
