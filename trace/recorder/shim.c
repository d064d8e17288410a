// The entry points of libpoireau-trace.so. A block is recorded after it is given and before it is
// taken back, so the trace never shows two owners of one address.
#include "writer.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#define EXPORT __attribute__((visibility("default")))
#define FUNCTIONS(X) \
    X(malloc) \
    X(calloc) X(realloc) X(posix_memalign) X(aligned_alloc) X(memalign) X(valloc) X(pvalloc) X(free)
#define DECLARE(name) __typeof__(&name) name; // NOLINT(bugprone-macro-parentheses)
#define RESOLVE(name) next.name = dlsym(RTLD_NEXT, #name);

static struct { FUNCTIONS(DECLARE) } next;

// False while dlsym itself allocates, which it survives being refused.
static inline bool ready(void) {
    static bool resolving;
    if (__builtin_expect(!next.free, 0) && !resolving) {
        resolving = true;
        FUNCTIONS(RESOLVE)
    }
    return next.free != NULL;
}

static inline void *given(unsigned kind, size_t alignment, size_t size, void *block) {
    writer_record(kind, alignment, size, block);
    return block;
}

EXPORT void *malloc(size_t size) {
    return ready() ? given(TRACE_MALLOC, 0, size, next.malloc(size)) : NULL;
}

EXPORT void *calloc(size_t count, size_t each) {
    return ready() ? given(TRACE_CALLOC, 0, count * each, next.calloc(count, each)) : NULL;
}

EXPORT void free(void *block) {
    if (ready())
        next.free(given(TRACE_FREE, 0, 0, block));
}

EXPORT void *realloc(void *block, size_t size) {
    if (!ready())
        return NULL;
    if (block)
        writer_record(TRACE_REALLOC_FROM, 0, 0, block);
    return given(TRACE_REALLOC, 0, size, next.realloc(block, size));
}

EXPORT void *reallocarray(void *block, size_t count, size_t each) {
    size_t size = 0;
    return realloc(block, __builtin_mul_overflow(count, each, &size) ? SIZE_MAX : size);
}

EXPORT int posix_memalign(void **block, size_t alignment, size_t size) {
    int error = ready() ? next.posix_memalign(block, alignment, size) : ENOMEM;
    writer_record(TRACE_POSIX_MEMALIGN, alignment, size, error ? NULL : *block);
    return error;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size) {
    void *block = ready() ? next.aligned_alloc(alignment, size) : NULL;
    return given(TRACE_ALIGNED_ALLOC, alignment, size, block);
}

EXPORT void *memalign(size_t alignment, size_t size) {
    return ready() ? given(TRACE_MEMALIGN, alignment, size, next.memalign(alignment, size)) : NULL;
}

EXPORT void *valloc(size_t size) {
    return ready() ? given(TRACE_VALLOC, 0, size, next.valloc(size)) : NULL;
}

EXPORT void *pvalloc(size_t size) {
    return ready() ? given(TRACE_PVALLOC, 0, size, next.pvalloc(size)) : NULL;
}
