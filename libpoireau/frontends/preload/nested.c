#include "nested.h"

#include "../../sampling/sampler.h"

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
