#include "stand_ins.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

// Code that holds a weak reference to an extension calls it whenever it resolves, so each must
// work with no such allocator beneath. C23's sized frees are ours to provide on an older libc.
static void *unsupported(void) { return NULL; }

static void *plain_rallocx(void *old, size_t size, int flags) {
    const int log_alignment_bits = 0x3f;
    void *fresh = NULL;
    size_t alignment = larger((size_t)1 << (flags & log_alignment_bits), sizeof fresh);
    if (NEXT(posix_memalign)(&fresh, alignment, size) != 0)
        return NULL;
    size_t kept = smaller(size, NEXT(malloc_usable_size)(old));
    memcpy(fresh, old, kept);
    memset((char *)fresh + kept, 0, NEXT(malloc_usable_size)(fresh) - kept);
    NEXT(free)(old);
    return fresh;
}

void *stand_in_for(enum next_index index) {
#define AS_CASE(name, ...) case NEXT_##name:
    switch (index) {
        FREE_FUNCTIONS(AS_CASE)
        return next_functions[NEXT_free];
        SIZE_FUNCTIONS(AS_CASE)
        return next_functions[NEXT_malloc_usable_size];
    case NEXT_tc_realloc:
    case NEXT_mi_realloc:
    case NEXT_reallocf:
        return next_functions[NEXT_realloc];
    // musl 1.2.4 dropped these, and its loader gives older programs the plain ones.
    case NEXT_mmap64:
        return next_functions[NEXT_mmap];
    case NEXT_setrlimit64:
        return next_functions[NEXT_setrlimit];
    case NEXT_prlimit64:
        return next_functions[NEXT_prlimit];
    case NEXT_rallocx:
        return (void *)plain_rallocx;
    default:
        return (void *)unsupported;
    }
}
