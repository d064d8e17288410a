// Fragments four arenas, prints glibc's own live and free bytes, and waits.
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BLOCKS = 40000, THREADS = 3 };
static pthread_barrier_t done;

struct wide {
    size_t before[4], mapped, between[2], used, free, after;
};

static void *fragment(void *is_worker) {
    char **blocks = malloc(BLOCKS * sizeof *blocks);
    unsigned seed = 1;
    for (int i = 0; i < BLOCKS; i++) {
        size_t size = i % 1000 ? 1 + rand_r(&seed) % (i % 3 ? 4000 : 120) : 300000;
        blocks[i] = memset(malloc(size), 1, size);
    }
    for (int i = 0; i < BLOCKS - 1; i++)
        if (i % 1000 && rand_r(&seed) % 4)
            free(blocks[i]);
    pthread_barrier_wait(&done);
    if (is_worker)
        pause();
    return blocks;
}

int main(void) {
    pthread_t thread;
    pthread_barrier_init(&done, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&thread, NULL, fragment, &done);
    fragment(NULL);
    struct wide (*mallinfo2)(void) = dlsym(NULL, "mallinfo2"); // since glibc 2.33
    struct mallinfo old = mallinfo();
    struct wide info = {.mapped = old.hblkhd, .used = old.uordblks, .free = old.fordblks};
    info = mallinfo2 ? mallinfo2() : info;
    printf("%zu %zu\n", info.used + info.mapped, info.free);
    fflush(stdout);
    pause();
}
