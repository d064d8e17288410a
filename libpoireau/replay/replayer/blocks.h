// The converter's table of live blocks by address, and its supply of slots.
#pragma once

#include <stdint.h>

struct block {
    uint64_t address, size;
    uint32_t slot; // 0 for no block
};

void blocks_put(struct block block);
struct block blocks_take(uint64_t address);

uint32_t slots_new(void);
// A slot that is given back can be used again only after slots_recycle.
void slots_return(uint32_t slot);
void slots_recycle(void);
uint32_t slots_needed(void);
