// The C allocation functions. An unsampled call is one test and a tail call: anything that needs a
// stack frame lives in a separate function.
#include "../../heap/owned.h"
#include "../../ledger/probes.h"
#include "allocate.h"
#include "reallocate.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

static NOINLINE void *allocate(size_t size, size_t alignment, enum next_index function) {
    return allocate_slowly(
        &(struct request){.function = function, .size = size, .alignment = alignment});
}

ENTRY(void *, malloc, size_t size) {
    if (sampler_expired(size))
        return allocate(size, 0, NEXT_malloc);
    return NEXT(malloc)(size);
}

static NOINLINE void free_if_ours(void *pointer) {
    if (!free_if_diverted(pointer))
        NEXT(free)(pointer);
}

static NOINLINE void free_slowly(void *pointer) {
    if (owned_concerns_free(pointer))
        free_if_ours(pointer);
    else
        NEXT(free)(pointer);
}

ENTRY(void, free, void *pointer) {
    if (owned_maybe(pointer))
        free_slowly(pointer);
    else
        NEXT(free)(pointer);
}

static NOINLINE void *overflowed(size_t count, size_t each) {
    probe_calloc_overflow(count, each);
    errno = ENOMEM;
    return NULL;
}

static NOINLINE void *calloc_slowly(size_t count, size_t each) {
    size_t size;
    if (__builtin_mul_overflow(count, each, &size))
        return overflowed(count, each);
    return allocate_slowly(&(struct request){
        .function = NEXT_calloc, .size = count * each, .count = count, .each = each});
}

ENTRY(void *, calloc, size_t count, size_t each) {
    size_t size;
    if (UNLIKELY(__builtin_mul_overflow(count, each, &size)) || sampler_expired(size))
        return calloc_slowly(count, each);
    return NEXT(calloc)(count, each);
}

ENTRY(void *, realloc, void *old, size_t size) {
    if (sampler_expired(size))
        return reallocate_slowly(old, size, true);
    if (owned_maybe(old))
        return reallocate_slowly(old, size, false);
    return NEXT(realloc)(old, size);
}

ENTRY(void *, reallocarray, void *old, size_t count, size_t each) {
    size_t size;
    if (UNLIKELY(__builtin_mul_overflow(count, each, &size)))
        return overflowed(count, each);
    // The loader fills this with the process's first realloc, which may be the host's own.
    static void *(*volatile const first_realloc)(void *, size_t) = entry_realloc;
    return first_realloc(old, size);
}

static NOINLINE size_t measure_slowly(void *pointer) {
    const struct block *block = find_diverted(pointer);
    return block ? sample_usable_size(block) : NEXT(malloc_usable_size)(pointer);
}

ENTRY(size_t, malloc_usable_size, void *pointer) {
    if (owned_maybe_diverted(pointer))
        return measure_slowly(pointer);
    return NEXT(malloc_usable_size)(pointer);
}

static NOINLINE int posix_memalign_slowly(void **result, size_t alignment, size_t size) {
    struct request request = {
        .function = NEXT_posix_memalign, .size = size, .alignment = alignment};
    void *block = allocate_slowly(&request);
    if (request.error == 0)
        *result = block;
    return request.error;
}

ENTRY(int, posix_memalign, void **result, size_t alignment, size_t size) {
    if (sampler_expired(size))
        return posix_memalign_slowly(result, alignment, size);
    return NEXT(posix_memalign)(result, alignment, size);
}

#define DEFINE_ALIGNED(name, alignment_value, arguments, ...) \
    ENTRY(void *, name, __VA_ARGS__) { \
        if (sampler_expired(size)) \
            return allocate(size, alignment_value, NEXT_##name); \
        return NEXT(name) arguments; \
    }

DEFINE_ALIGNED(aligned_alloc, alignment, (alignment, size), size_t alignment, size_t size)
DEFINE_ALIGNED(memalign, alignment, (alignment, size), size_t alignment, size_t size)
DEFINE_ALIGNED(valloc, 0, (size), size_t size)
DEFINE_ALIGNED(pvalloc, 0, (size), size_t size)
