// Leaks one block from an inlined function and one from 200 calls deep, and frees a third.
#include <stdlib.h>
#include <sys/prctl.h>

void *volatile sink;

static inline __attribute__((always_inline)) void inner(void) {
    sink = malloc(1000000); // inner line
}

__attribute__((noinline)) void shallow(void) { inner(); }

__attribute__((noinline)) void deep(int calls) {
    if (calls)
        deep(calls - 1);
    else
        sink = malloc(2000000);
    sink = NULL;
}

int main(void) {
    prctl(PR_SET_NAME, "DOM Worker 2");
    shallow();
    deep(200);
    for (int round = 0; round < 20; round++)
        free(sink = malloc(1000000));
}
