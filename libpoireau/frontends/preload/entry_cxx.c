// operator new. The usual one calls malloc, where it is sampled, and a custom one is the host's
// business, so both are only forwarded. An allocator's own is a short cut round malloc. Over a
// well-known one we call malloc ourselves, and leave failure, with its new_handler and bad_alloc,
// to it. operator delete is in entry_extensions.c.
#include "allocate.h"
#include "start.h"

#include <stdlib.h>

typedef void *new_function(size_t, word, word);

static void *allocate(size_t size, size_t alignment) {
    struct request request = {alignment ? NEXT_posix_memalign : NEXT_malloc, size, alignment};
    void *result = NULL;
    if (sampler_expired(size))
        return allocate_slowly(&request);
    if (!alignment)
        return NEXT(malloc)(size);
    return NEXT(posix_memalign)(&result, alignment, size) == 0 ? result : NULL;
}

static NOINLINE void *new_slowly(size_t size, word second, word third, enum next_index index,
                                 bool aligned) {
    start_library();
    new_function *next = next_functions[index];
    if (next_allocator.new_calls_malloc)
        return next(size, second, third);
    if (next_allocator.is_well_known) {
        void *result = allocate(size, aligned ? larger(second, sizeof result) : 0);
        return result ? result : next(size, second, third);
    }
    uint64_t position = sampler_position();
    return sample_unless_seen(next(size, second, third), size, position);
}

#define DEFINE_NEW(name, aligned) \
    ENTRY(void *, name, size_t size, word second, word third) { \
        if (UNLIKELY(!next_allocator.new_calls_malloc)) \
            return new_slowly(size, second, third, NEXT_##name, aligned); \
        return ((new_function *)next_functions[NEXT_##name])(size, second, third); \
    }

NEW_FUNCTIONS(DEFINE_NEW)
