// The tracked heap and the table on their own, from several threads, for the sanitizers to watch.
#include "../../libpoireau/heap.h"
#include "../../libpoireau/system.h"
#include "../../libpoireau/table.h"
#include "../../libpoireau/window.h"
#include "../../libpoireau/xoshiro.h"

#include <assert.h>
#include <pthread.h>
#include <string.h>

enum { THREADS = 4, STEPS = 4000, PLACES = 64 };

static _Atomic(struct block *) places[PLACES];
static struct table table;

static void mark(struct block *block, size_t size) {
    unsigned char *bytes = block->sample.address;
    block->sample.size = size;
    bytes[0] = bytes[size - 1] = (unsigned char)size;
    assert(table_add(&table, (uintptr_t)bytes, (uint32_t)size));
}

static void release(struct block *block) {
    unsigned char *bytes = block->sample.address;
    size_t size = block->sample.size;
    assert(bytes[0] == (unsigned char)size && bytes[size - 1] == (unsigned char)size);
    assert(table_remove(&table, (uintptr_t)bytes) == size);
    heap_release(block);
}

static void *work(void *seed) {
    struct xoshiro random;
    xoshiro_seed(&random, (uintptr_t)seed);
    for (int step = 0; step < STEPS; step++) {
        uint64_t bits = xoshiro_next(&random) >> 8;
        size_t size = 1 + (bits >> 20) % ((size_t)2 << bits % 19);
        struct heap_request request = {size, bits % 5 ? 0 : (size_t)16 << bits % 11, bits % 3 == 0};
        int error = 0;
        struct block *block = heap_allocate(request, &error);
        assert(block && block->usable >= size);
        unsigned char *bytes = block->sample.address;
        assert((uintptr_t)bytes % (request.alignment ? request.alignment : HEAP_ALIGNMENT) == 0);
        assert(!request.zeroed || (bytes[0] == 0 && bytes[size - 1] == 0));
        if (bits % 7 == 0 && size > 1 && heap_resize(block, size - 1) == block)
            size--;
        mark(block, size);
        if ((block = atomic_exchange(&places[(bits >> 12) % PLACES], block)))
            release(block);
    }
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    system_start();
    // A sanitizer allows only some addresses, and the program's own neighbourhood is among them.
    window = (struct window){round_up((uintptr_t)&table, 4 * GIB) + 4 * GIB, 16 * GIB};
    for (uintptr_t i = 0; i < THREADS; i++)
        assert(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (uint32_t key = 2; key < 200000; key++)
        assert(table_add(&table, key, key));
    for (uint32_t key = 2; key < 200000; key++)
        assert(table_remove(&table, key) == key && table_find(&table, key) == 0);
}
