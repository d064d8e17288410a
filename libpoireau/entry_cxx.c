// operator new. The usual one calls malloc, where it is sampled, and a custom one is the host's
// business, so both are only forwarded. jemalloc, tcmalloc and mimalloc replace it with a short cut
// round malloc: over those we call malloc ourselves, and leave failure, with its new_handler and
// bad_alloc, to them. operator delete is in entry_extensions.c.
#include "next.h"
#include "process.h"
#include "sample.h"
#include "sampler.h"

#include <stdlib.h>

typedef void *new_function(size_t, word, word);

static void *allocate(size_t size, size_t alignment) {
    struct request request = {alignment ? NEXT_posix_memalign : NEXT_malloc, size, alignment};
    void *result = NULL;
    if (sampler_expired(size))
        return sample_allocate(&request);
    if (!alignment)
        return NEXT(malloc)(size);
    return NEXT(posix_memalign)(&result, alignment, size) == 0 ? result : NULL;
}

static NOINLINE void *new_slowly(size_t size, word second, word third, enum next_index index,
                                 bool aligned) {
    if (UNLIKELY(!next_allocator.replaces_new)) {
        process_ready();
        next_resolve();
    }
    void *result = NULL;
    if (next_allocator.replaces_new)
        result = allocate(size, aligned ? larger(second, sizeof result) : 0);
    return result ? result : ((new_function *)next_functions[index])(size, second, third);
}

#define DEFINE_NEW(name, aligned) \
    ENTRY(void *, name, size_t size, word second, word third) { \
        if (UNLIKELY(!next_allocator.leaves_new)) \
            return new_slowly(size, second, third, NEXT_##name, aligned); \
        return ((new_function *)next_functions[NEXT_##name])(size, second, third); \
    }

NEW_FUNCTIONS(DEFINE_NEW)
