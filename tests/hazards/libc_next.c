// A library frees our blocks through RTLD_NEXT, which passes over a preload.
// linked-plugin: next_free.c
#include "check.h"

extern void (*next_free)(void *);

int main(void) {
    for (int i = 0; i < 1000; i++)
        next_free(filled(100, 1));
}
