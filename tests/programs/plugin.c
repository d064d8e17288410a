// Built twice, with different names for LEAK.
#include <stdlib.h>

__attribute__((noinline)) static void *LEAK(void) {
    void *volatile block = malloc(1000000);
    return block;
}

void *enter(void) {
    void *volatile block = LEAK();
    return block;
}
