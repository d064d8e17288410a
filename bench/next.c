// The floor on musl, which has no __libc_malloc to forward to, and calls none before constructors.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

static void *(*next_malloc)(size_t);
static void (*next_free)(void *);

__attribute__((constructor)) static void find_next(void) {
    next_malloc = dlsym(RTLD_NEXT, "malloc");
    next_free = dlsym(RTLD_NEXT, "free");
}

void *malloc(size_t size) { return next_malloc(size); }
void free(void *block) { next_free(block); }
