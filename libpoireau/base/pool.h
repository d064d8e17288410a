// An array that grows without moving, and lists of its free items. Neither takes a lock. Items
// start as zeroes and stay mapped, so a stale index is always safe to follow.
#pragma once

#include "base.h"

// Each segment holds as many items as all before it.
enum { POOL_FIRST_SEGMENT_BITS = 8, POOL_SEGMENTS = 22 };

struct pool {
    size_t item_size;
    _Atomic uint32_t count; // the last index that pool_add gave
    _Atomic(void *) segments[POOL_SEGMENTS];
};

// The first member of an item that can be on a list.
struct pool_link {
    uint32_t index; // from 1
    _Atomic uint32_t next;
};

// Last in, first out. The high half counts changes, so that a stale pop fails. Zero is empty.
typedef _Atomic uint64_t pool_list;

// NULL for an item that has no memory yet. pool_reach maps it first.
void *pool_at(struct pool *pool, uint32_t index);
void *pool_reach(struct pool *pool, uint32_t index);

// A new item with its link filled in, or NULL when there is no memory for one.
void *pool_add(struct pool *pool);

// A push hands the item over, with all that was written to it, to the thread that pops it.
void pool_push(pool_list *list, struct pool_link *item);
void *pool_pop(struct pool *pool, pool_list *list);

// For a pool that no other thread uses.
void pool_unmap(struct pool *pool);
