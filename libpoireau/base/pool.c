#include "pool.h"

#include "system.h"

static size_t items_in(unsigned segment) {
    return (size_t)1 << (POOL_FIRST_SEGMENT_BITS + segment);
}

static unsigned segment_of(uint32_t index) {
    return floor_log2(index + items_in(0)) - POOL_FIRST_SEGMENT_BITS;
}

void *pool_at(struct pool *pool, uint32_t index) {
    unsigned segment = segment_of(index);
    // Pairs with system_map_once.
    char *items = segment < POOL_SEGMENTS ? LOAD(&pool->segments[segment], ACQUIRE) : NULL;
    return items ? items + (index + items_in(0) - items_in(segment)) * pool->item_size : NULL;
}

void *pool_reach(struct pool *pool, uint32_t index) {
    unsigned segment = segment_of(index);
    if (segment < POOL_SEGMENTS)
        system_map_once(&pool->segments[segment], items_in(segment) * pool->item_size);
    return pool_at(pool, index);
}

void *pool_add(struct pool *pool) {
    uint32_t last = LOAD(&pool->count, RELAXED);
    struct pool_link *item;
    do
        if (!(item = pool_reach(pool, last + 1)))
            return NULL;
    while (!CAS(&pool->count, &last, last + 1, RELAXED));
    item->index = last + 1;
    return item;
}

static uint64_t next_head(uint64_t head, uint32_t index) {
    return ((head >> 32) + 1) << 32 | index;
}

void pool_push(pool_list *list, struct pool_link *item) {
    uint64_t head = LOAD(list, RELAXED);
    do
        STORE(&item->next, (uint32_t)head, RELAXED);
    while (!CAS(list, &head, next_head(head, item->index), RELEASE));
}

void *pool_pop(struct pool *pool, pool_list *list) {
    uint64_t head = LOAD(list, ACQUIRE); // this and the CAS pair with pool_push
    while ((uint32_t)head) {
        struct pool_link *item = pool_at(pool, (uint32_t)head);
        if (CAS(list, &head, next_head(head, LOAD(&item->next, RELAXED)), ACQUIRE))
            return item;
    }
    return NULL;
}

void pool_unmap(struct pool *pool) {
    for (unsigned segment = 0; segment < POOL_SEGMENTS; segment++)
        system_unmap_once(&pool->segments[segment], items_in(segment) * pool->item_size);
}
