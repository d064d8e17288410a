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

static size_t level_length(unsigned level) { return sizeof(struct bucket) << level_bits(level); }

bool table_add(struct table *table, uint64_t key, uint32_t value) {
    INVARIANT(key > CLAIMED && value != 0);
    for (unsigned level = 0; level < TABLE_LEVELS; level++) {
        struct bucket *buckets = system_map_once(&table->levels[level], level_length(level));
        if (!buckets)
            return false;
        struct bucket *bucket = bucket_in(buckets, level, key);
        for (unsigned way = 0; way < WAYS; way++) {
            uint64_t expected = EMPTY;
            // Pairs with the removal in search, so that the remover has read the old value.
            if (LOAD(&bucket->keys[way], RELAXED) == EMPTY &&
                CAS(&bucket->keys[way], &expected, CLAIMED, ACQUIRE)) {
                STORE(&bucket->values[way], value, RELAXED);
                STORE(&bucket->keys[way], key, RELEASE);
                return true;
            }
        }
    }
    return false;
}

// `wanted` is a value, or 0 for any.
static ALWAYS_INLINE uint32_t search(struct table *table, uint64_t key, uint32_t wanted,
                                     bool remove) {
    for (unsigned level = 0; level < TABLE_LEVELS && key > CLAIMED; level++) {
        // Pairs with system_map_once.
        struct bucket *buckets = LOAD(&table->levels[level], ACQUIRE);
        if (!buckets)
            break;
        struct bucket *bucket = bucket_in(buckets, level, key);
        for (unsigned way = 0; way < WAYS; way++) {
            // This and the CAS pair with the key's store in table_add.
            if (LOAD(&bucket->keys[way], ACQUIRE) != key)
                continue;
            // The entry may be removed at any moment, and its key added again with another value.
            // So a remover claims it first, and reads the value afterwards.
            uint64_t expected = key;
            if ((wanted && LOAD(&bucket->values[way], RELAXED) != wanted) ||
                (remove && !CAS(&bucket->keys[way], &expected, CLAIMED, ACQUIRE)))
                continue;
            uint32_t value = LOAD(&bucket->values[way], RELAXED);
            if (remove)
                STORE(&bucket->keys[way], EMPTY, RELEASE);
            return value;
        }
    }
    return 0;
}

uint32_t table_find(struct table *table, uint64_t key) { return search(table, key, 0, false); }

uint32_t table_remove(struct table *table, uint64_t key, uint32_t value) {
    return search(table, key, value, true);
}

void table_unmap(struct table *table) {
    for (unsigned level = 0; level < TABLE_LEVELS; level++)
        system_unmap_once(&table->levels[level], level_length(level));
}
