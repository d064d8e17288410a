// usage: known ROUNDS. In each round, four threads make a fixed set of calls and pass a block on.
// Before that they hold 10,000,000 bytes each, all at once, if ROUNDS is not 0.
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

enum { THREADS = 4 };
static pthread_barrier_t together;
static void *passed;
static long rounds;

static void *work(void *unused) {
    void *large = rounds ? malloc(10000000) : NULL;
    pthread_barrier_wait(&together);
    free(large);
    pthread_barrier_wait(&together);
    for (long round = 0; round < rounds; round++) {
        void *aligned = NULL;
        posix_memalign(&aligned, 256, 100);
        free(aligned);
        free(aligned_alloc(64, 128));
        free(memalign(4096, 10));
        free(realloc(calloc(3, 8), 50 + round % 900));
        free(__atomic_exchange_n(&passed, malloc(24), __ATOMIC_ACQ_REL));
    }
    return NULL;
}

int main(int count, char **words) {
    pthread_t threads[THREADS];
    rounds = atol(words[1]);
    pthread_barrier_init(&together, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    free(passed);
}
