#pragma once

#include <stdlib.h>
#include <time.h>

static inline long nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static int by_size(const void *a, const void *b) {
    return (*(long *)a > *(long *)b) - (*(long *)a < *(long *)b);
}

static inline long quantile(long *values, long count, double share) {
    qsort(values, count, sizeof *values, by_size);
    return values[(long)(count * share)];
}
