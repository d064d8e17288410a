#include "table.h"

#include "system.h"

enum { WAYS = 10, FIRST_LEVEL_BITS = 8 };
enum { EMPTY = 0, CLAIMED = 1 };

struct bucket {
    _Alignas(128) _Atomic uint64_t keys[WAYS];
    _Atomic uint32_t values[WAYS];
};

static unsigned level_bits(unsigned level) { return FIRST_LEVEL_BITS + 2 * level; }

static struct bucket *bucket_in(struct bucket *buckets, unsigned level, uint64_t key) {
    return &buckets[hash_step(0, key) * GOLDEN >> (64 - level_bits(level))];
}

bool table_add(struct table *table, uint64_t key, uint32_t value) {
    for (unsigned level = 0; level < TABLE_LEVELS; level++) {
        struct bucket *buckets =
            system_map_once(&table->levels[level], sizeof *buckets << level_bits(level));
        if (!buckets)
            return false;
        struct bucket *bucket = bucket_in(buckets, level, key);
        for (unsigned way = 0; way < WAYS; way++) {
            uint64_t expected = EMPTY;
            if (atomic_load_explicit(&bucket->keys[way], RELAXED) == EMPTY &&
                atomic_compare_exchange_strong(&bucket->keys[way], &expected, CLAIMED)) {
                atomic_store_explicit(&bucket->values[way], value, RELAXED);
                // Paired with the acquire in search.
                atomic_store_explicit(&bucket->keys[way], key, memory_order_release);
                return true;
            }
        }
    }
    return false;
}

static uint32_t search(struct table *table, uint64_t key, bool remove) {
    for (unsigned level = 0; level < TABLE_LEVELS && key > CLAIMED; level++) {
        struct bucket *buckets = atomic_load(&table->levels[level]);
        if (!buckets)
            break;
        struct bucket *bucket = bucket_in(buckets, level, key);
        for (unsigned way = 0; way < WAYS; way++) {
            if (atomic_load_explicit(&bucket->keys[way], memory_order_acquire) != key)
                continue;
            uint32_t value = atomic_load_explicit(&bucket->values[way], RELAXED);
            // Of two threads that remove one key, only one gets it.
            if (remove && !atomic_compare_exchange_strong(&bucket->keys[way], &key, EMPTY))
                return 0;
            return value;
        }
    }
    return 0;
}

uint32_t table_find(struct table *table, uint64_t key) { return search(table, key, false); }
uint32_t table_remove(struct table *table, uint64_t key) { return search(table, key, true); }
