#include "nested.h"

#include "../../libc/musl.h"
#include "../../sampling/sampler.h"

#include <stdlib.h>

#define ALLOCATING_FUNCTIONS(X) \
    X(malloc) \
    X(calloc) X(realloc) X(posix_memalign) X(aligned_alloc) X(memalign) X(valloc) X(pvalloc)

#define DEFINE_WRAPPER(name) \
    static any_function *inner_##name; \
    static word unsampled_##name(word a, word b, word c) { \
        uint64_t countdown = sampler_countdown; \
        sampler_countdown = UINT64_MAX; \
        word result = inner_##name(a, b, c, 0, 0, 0); \
        sampler_countdown = countdown; \
        return result; \
    }

ALLOCATING_FUNCTIONS(DEFINE_WRAPPER)

void *nested_wrap(enum next_index index, void *function) {
#define AS_CASE(name) \
    case NEXT_##name: \
        inner_##name = function; \
        return unsampled_##name;
    switch (index) {
        ALLOCATING_FUNCTIONS(AS_CASE)
    default:
        return function;
    }
}

// Our calloc has refused a product that overflows.
static word musl_calloc(word count, word each) {
    if (count * each < MUSL_MAPPED_SIZE)
        return unsampled_calloc(count, each, 0);
    void *block = NEXT(malloc)(count * each);
    return block ? (word)musl_zero_mapped(block, count * each) : 0;
}

void *nested_wrap_musl(enum next_index index, void *function, bool has_malloc) {
    if (index == NEXT_malloc || index == NEXT_realloc || index == NEXT_aligned_alloc)
        return function;
    void *wrapped = nested_wrap(index, function);
    return index == NEXT_calloc && has_malloc ? (void *)musl_calloc : wrapped;
}
