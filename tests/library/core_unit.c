// All of the library but its hooks, from several threads, for the sanitizers to watch: the tracked
// heap or guards, mappings, threads, and a ledger that grows, keeps histories and drops idle
// stacks.
#include "../../libpoireau/base/libc.h"
#include "../../libpoireau/base/settings.h"
#include "../../libpoireau/base/system.h"
#include "../../libpoireau/base/table.h"
#include "../../libpoireau/core/lifecycle.h"
#include "../../libpoireau/core/mappings.h"
#include "../../libpoireau/core/sample.h"
#include "../../libpoireau/core/threads.h"
#include "../../libpoireau/heap/heap.h"
#include "../../libpoireau/heap/owned.h"
#include "../../libpoireau/heap/window.h"
#include "../../libpoireau/sampling/period.h"
#include "../../libpoireau/sampling/xoshiro.h"

#include <assert.h>
#include <pthread.h>
#include <stdio.h>

enum { THREADS = 4, STEPS = 2500, PLACES = 512, DEPTH = 24 };

static _Atomic(unsigned char *) places[PLACES];
static _Atomic long births;

// A sanitizer allows only some addresses, and the program's own neighbourhood is among them.
void __wrap_window_choose(uintptr_t mapped, uint64_t random) {
    window = (struct window){round_up((uintptr_t)&births, 4 * GIB) + 4 * GIB, 16 * GIB};
}

static void release(unsigned char *bytes) {
    struct block *block = owned_take(bytes);
    size_t size = block->sample.size;
    assert(bytes[0] == (unsigned char)size && bytes[size - 1] == (unsigned char)size);
    record_death(block);
}

static void step(uint64_t bits) {
    size_t size = 1 + (bits >> 20) % ((size_t)2 << bits % 13);
    size_t alignment = bits % 5 ? 0 : (size_t)16 << bits % 7;
    struct block *block = sample_divert(size, alignment, bits % 3 == 0);
    if (!block) // its page was going back to the kernel
        return;
    unsigned char *bytes = (unsigned char *)block->sample.address;
    assert(sample_usable_size(block) >= size);
    assert((uintptr_t)bytes % (alignment ? alignment : HEAP_ALIGNMENT) == 0);
    assert(bits % 3 || (bytes[0] == 0 && bytes[size - 1] == 0));
    bytes[0] = bytes[size - 1] = (unsigned char)size;
    {
        SCOPED_CALL(call, BLOCK_MALLOC);
        record_birth(&(struct birth){block, size, {size + 100, 100}}, &call);
    }
    births++;
    if ((bytes = atomic_exchange(&places[(bits >> 12) % PLACES], bytes)))
        release(bytes);
}

static NOINLINE void descend(int depth, uint64_t path, uint64_t bits) {
    if (!depth) {
        step(bits);
    } else if (path & 1) {
        descend(depth - 1, path / 2, bits);
        __asm__ volatile("# odd");
    } else {
        descend(depth - 1, path / 2, bits);
        __asm__ volatile("# even");
    }
}

// All threads map and cut the same few pretended addresses.
static void change_mappings(uint64_t bits) {
    void *start = (void *)(GIB + bits % 64 * MIB);
    size_t length = (1 + (bits >> 6) % 16) * MIB;
    if (bits >> 10 & 1)
        mappings_add(start, length, true);
    else
        mappings_remove(start, length, mappings_last_serial());
}

static void *echo(void *argument) { return argument; }

static void run_a_thread(bool detaches) {
    pthread_t thread;
    void *result;
    assert(pthread_create(&thread, NULL, threads_start, threads_prepare(GIB, echo, &result)) == 0);
    uint64_t last_serial = threads_last_serial();
    if (detaches)
        threads_detaching(thread);
    assert(pthread_join(thread, &result) == 0 && result == &result);
    if (!detaches)
        threads_joined(thread, last_serial);
}

static void *work(void *seed) {
    struct xoshiro random;
    xoshiro_seed(&random, (uintptr_t)seed);
    sample_draw(0);
    for (int i = 0; i < STEPS; i++) {
        if (i == STEPS / 4)
            system_sleep(HISTORY_WORTH_NANOSECONDS);
        uint64_t bits = xoshiro_next(&random) >> 8;
        descend(DEPTH, i % 2 ? bits : bits % 4, bits); // ever new stacks, and a few shared ones
        change_mappings(bits);
        if (i % 50 == 0)
            run_a_thread(bits & 1);
    }
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    assert(libc_start());
    lifecycle_start((struct host_allocator){true, true});
    period_choose(PERIOD_AUTO); // for its small budget of idle stacks
    for (uintptr_t i = 0; i < THREADS; i++)
        assert(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    mappings_remove((void *)GIB, GIB, mappings_last_serial());
    static struct table table;
    for (uint32_t key = 2; key < 50000; key++)
        assert(table_add(&table, key, key));
    for (uint32_t key = 2; key < 50000; key++)
        assert(table_remove(&table, key, 0) == key && table_find(&table, key) == 0);
    lifecycle_exiting(0);
    printf("%ld\n", births);
}
