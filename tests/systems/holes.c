// Holds 24 MiB of blocks with 16 MiB of holes among them, 4 MiB of stacks and an 8 MiB mapping.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MIB = 1 << 20, SIZE = 1004, COUNT = 32 * MIB / SIZE, THREADS = 40 };

static void *blocks[COUNT];
static pthread_barrier_t barrier;

static void *fill_stack(void *unused) {
    char frame[100 * 1024];
    memset(frame, 1, sizeof frame);
    pthread_barrier_wait(&barrier);
    pause();
    return NULL;
}

int main(void) {
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < COUNT; i++) {
        blocks[i] = memset(malloc(SIZE), 1, SIZE);
        if (i % (COUNT / THREADS) == 0 && i / (COUNT / THREADS) < THREADS)
            pthread_create(&thread, NULL, fill_stack, NULL);
    }
    for (int i = 0; i < COUNT; i += 2)
        free(blocks[i]);
    memset(malloc(8 * MIB), 1, 8 * MIB);
    memset(mmap(0, 8 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1,
           8 * MIB);
    pthread_barrier_wait(&barrier);
    write(STDOUT_FILENO, "\n", 1);
    pause();
}
