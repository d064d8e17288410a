// usage: pairs SIZE PAIRS touch|leave THREADS own|others
// Prints the CPU nanoseconds that one malloc and free take, in the quickest of a few batches.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { BATCHES = 5, MOST_THREADS = 64, PASSED = 256, PAGE = 4096 };

static size_t size;
static long pairs, threads;
static int touches;
static void *_Atomic mailbox;

static double cpu_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

__attribute__((noinline)) static void *free_own(void *unused) {
    const size_t each = size, touched = touches ? size : 0;
    for (long pair = pairs / threads; pair > 0; pair--) {
        volatile char *block = malloc(each);
        for (size_t at = 0; at < touched; at += PAGE)
            block[at] = 1;
        free((void *)block);
    }
    return NULL;
}

// Swaps a chain of blocks for the one that another thread left, and frees that.
static void *free_others(void *unused) {
    for (long round = pairs / threads / PASSED; round > 0; round--) {
        void **chain = NULL;
        for (int link = 0; link < PASSED; link++) {
            void **block = malloc(size);
            *block = chain;
            chain = block;
        }
        for (chain = atomic_exchange(&mailbox, chain); chain;) {
            void **next = *chain;
            free(chain);
            chain = next;
        }
    }
    return NULL;
}

int main(int count, char **words) {
    size = atol(words[1]);
    pairs = atol(words[2]);
    touches = words[3][0] == 't';
    threads = atol(words[4]);
    void *(*work)(void *) = words[5][1] == 'w' ? free_own : free_others;
    double least = 1e9;
    for (int batch = 0; batch < BATCHES; batch++) {
        pthread_t started[MOST_THREADS];
        double began = cpu_seconds();
        for (int i = 1; i < threads; i++)
            pthread_create(&started[i], NULL, work, NULL);
        work(NULL);
        for (int i = 1; i < threads; i++)
            pthread_join(started[i], NULL);
        double spent = cpu_seconds() - began;
        least = spent < least ? spent : least;
    }
    printf("%f\n", least * 1e9 / pairs);
}
