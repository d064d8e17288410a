// usage: pairs SIZE SECONDS touch|leave THREADS own|others [wait]
// Prints the mean CPU nanoseconds of a malloc and free. It runs for a set CPU time, not a set
// count, so that set-ups which share a core begin and end together.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MOST_THREADS = 64, PASSED = 256, PAGE = 4096, HELD_BLOCKS = 2560, HELD_SIZE = 100 << 10 };
static const double BATCH_SECONDS = 0.001;

static size_t size;
static int touches;
static long batch = 1;
static double deadline;
static long (*work)(void);
static _Atomic long done;
static void *_Atomic mailbox;

static double cpu_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

__attribute__((noinline, aligned(64))) static long free_own(void) {
    const size_t each = size, touched = touches ? size : 0;
    for (long pair = batch; pair > 0; pair--) {
        volatile char *block = malloc(each);
        for (size_t at = 0; at < touched; at += PAGE)
            block[at] = 1;
        free((void *)block);
    }
    return batch;
}

// Swaps a chain of blocks for the one that another thread left, and frees that.
static long free_others(void) {
    for (long round = 0; round < batch; round++) {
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
    return batch * PASSED;
}

static void warm_up(double seconds) {
    for (double now = cpu_seconds(), end = now + seconds; now < end;) {
        double began = now;
        work();
        now = cpu_seconds();
        batch *= now - began < BATCH_SECONDS ? 2 : 1;
    }
}

static void *work_until_deadline(void *unused) {
    while (cpu_seconds() < deadline)
        done += work();
    return NULL;
}

int main(int count, char **words) {
    const double seconds = atof(words[2]);
    const int threads = atoi(words[4]);
    pthread_t started[MOST_THREADS];
    size = atol(words[1]);
    touches = words[3][0] == 't';
    work = words[5][1] == 'w' ? free_own : free_others;
    if (count > 6)
        getchar();
    // A real host has live samples, from which free must tell its block apart.
    for (int held = 0; held < HELD_BLOCKS; held++)
        (void)!malloc(HELD_SIZE);
    warm_up(seconds / 4);
    double began = cpu_seconds();
    deadline = began + seconds;
    for (int i = 1; i < threads; i++)
        pthread_create(&started[i], NULL, work_until_deadline, NULL);
    work_until_deadline(NULL);
    for (int i = 1; i < threads; i++)
        pthread_join(started[i], NULL);
    printf("%f\n", (cpu_seconds() - began) * 1e9 / done);
}
