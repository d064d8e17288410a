// Grows without end: by a leak, or with "reservation" inside address space that it mapped once.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { STEP = 1 << 16 };
static void *volatile sink;

__attribute__((noinline)) static char *reserve(void) {
    return sink = mmap(0, 1L << 31, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

__attribute__((noinline)) static void lose(void) { sink = memset(malloc(STEP), 1, STEP); }

int main(int count, char **words) {
    char *next = count > 1 ? reserve() : NULL;
    if (next)
        madvise(next, 1L << 31, MADV_NOHUGEPAGE);
    for (int step = 0; step < 20000; step++, usleep(8000)) {
        if (next)
            memset(next + (long)step * STEP, 1, STEP);
        else
            lose();
        if (step == 200)
            puts("ready"), fflush(stdout);
    }
}
