// Threads allocate, resize and free each other's blocks at random, and check every byte against a
// shadow copy that never came from malloc.
// mimalloc 2.0 fails it with no help from us: its memalign can return a misaligned block.
// also-over: jemalloc tcmalloc
#include "check.h"

enum { THREADS = 4, PLACES = 256, STEPS = 6000, LARGEST = 70000 };

static struct place {
    pthread_mutex_t lock;
    unsigned char *block;
    size_t size;
    unsigned char shadow[LARGEST];
} places[PLACES];

static void renew(struct place *place, unsigned *seed) {
    size_t size = 1 + next_random(seed) % (next_random(seed) % 8 ? 500 : LARGEST);
    size_t alignment = (size_t)16 << next_random(seed) % 10;
    size_t kept = 0;
    unsigned choice = next_random(seed) % 5;
    if (choice < 2) {
        kept = size < place->size ? size : place->size;
        place->block = realloc(place->block, size);
    } else {
        free(place->block);
        place->block = choice == 2   ? malloc(size)
                       : choice == 3 ? calloc(size, 1)
                                     : memalign(alignment, size);
        CHECK(choice != 3 || all_bytes(place->block, size, 0));
        CHECK(choice != 4 || ALIGNED(place->block, alignment));
    }
    CHECK(malloc_usable_size(place->block) >= size);
    CHECK(memcmp(place->block, place->shadow, kept) == 0);
    for (size_t at = kept, salt = next_random(seed); at < size; at++)
        place->block[at] = place->shadow[at] = salt + at * 7;
    place->size = size;
}

static void *work(void *number) {
    unsigned seed = (uintptr_t)number;
    for (int step = 0; step < STEPS; step++) {
        struct place *place = &places[next_random(&seed) % PLACES];
        pthread_mutex_lock(&place->lock);
        CHECK(memcmp(place->block, place->shadow, place->size) == 0);
        renew(place, &seed);
        pthread_mutex_unlock(&place->lock);
    }
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        threads[i] = start(work, (void *)(i + 1));
    for (int i = 0; i < THREADS; i++)
        join(threads[i]);
}
