// Prints the page faults that a large calloc takes, and how many bytes of several are not zero.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static long faults(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

int main(void) {
    free(calloc(1, 1 << 20));
    long before = faults(), nonzero = 0;
    free(calloc(16, 1 << 20));
    long taken = faults() - before;
    for (size_t size = 1; size < 1 << 20; size += size / 3 + 1) {
        free(memset(malloc(size), 1, size));
        char *block = calloc(size, 1);
        for (size_t i = 0; i < size; i++)
            nonzero += block[i] != 0;
        free(block);
    }
    printf("%ld %ld\n", taken, nonzero);
}
