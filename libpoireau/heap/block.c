#include "block.h"

static struct pool blocks = {.item_size = sizeof(struct block)};
static pool_list spare;

struct block *block_at(uint32_t index) {
    return index ? pool_at(&blocks, index) : NULL;
}

struct block *block_create(void) {
    struct block *block = pool_pop(&blocks, &spare);
    if (block || (block = pool_add(&blocks)))
        block_change(block, BLOCK_SPARE, BLOCK_HELD);
    return block;
}

void block_destroy(struct block *block) {
    block_change(block, BLOCK_HELD, BLOCK_SPARE);
    block->slot = (struct slot){0};
    pool_push(&spare, &block->link);
}

void block_shelve(pool_list *list, struct block *block) {
    block_change(block, BLOCK_HELD, BLOCK_SHELVED);
    pool_push(list, &block->link);
}

struct block *block_unshelve(pool_list *list) {
    struct block *block = pool_pop(&blocks, list);
    if (block)
        block_change(block, BLOCK_SHELVED, BLOCK_HELD);
    return block;
}
