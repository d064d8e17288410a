// Allocators whose functions call each other through the preload. -DBASE=N picks the one on libc.
#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#if BASE == 1 // calloc
void *malloc(size_t size) { return calloc(1, size); }
#elif BASE == 2 // memalign
void *malloc(size_t size) { return memalign(16, size); }
#endif

#if BASE != 1 // malloc
void *calloc(size_t count, size_t each) { return memset(malloc(count * each), 0, count * each); }
#endif

void *realloc(void *old, size_t size) {
    size_t usable = malloc_usable_size(old);
    void *fresh = memcpy(malloc(size), old, usable < size ? usable : size);
    free(old);
    return fresh;
}

// As a wrapper does.
void free(void *block) {
    static void (*next)(void *);
    (next = next ? next : dlsym(RTLD_NEXT, "free"))(block);
}
