// A preload that walks the stack both ways in some calls of malloc, and counts the disagreements.
#include "../../libpoireau/base/libc.h"
#include "../../libpoireau/stacks/unwinder.h"

#include <stdio.h>
#include <stdlib.h>

static _Atomic unsigned long calls, same, different;
static bool started;

void *__libc_malloc(size_t size);

__attribute__((visibility("default"))) void *malloc(size_t size) {
    struct walk quick = {.limit = WALK_MOST_FRAMES}, full = quick;
    if (started && calls++ % 7 == 0 && unwinder_walk_quickly(&quick)) {
        unwinder_walk_fully(&full);
        ++*(quick.hash == full.hash && quick.depth == full.depth ? &same : &different);
    }
    return __libc_malloc(size);
}

__attribute__((constructor)) static void begin(void) {
    libc_start();
    modules_start();
    started = true;
}

__attribute__((destructor)) static void end(void) {
    started = false;
    FILE *file = fopen(getenv("WALKS"), "a");
    fprintf(file, "%lu %lu\n", same, different);
    fclose(file);
}
