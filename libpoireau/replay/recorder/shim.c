// The entry points of libpoireau-trace.so. A block is recorded after it is given and before it is
// taken back, so the trace never shows two owners of one address.
#include "writer.h"

#include "../../base/symbols.h"

#include <malloc.h>
#include <stdlib.h>

#define FUNCTIONS(X) \
    X(malloc) \
    X(calloc) X(realloc) X(posix_memalign) X(aligned_alloc) X(memalign) X(valloc) X(pvalloc) X(free)
#define DECLARE(name) __typeof__(&name) name; // NOLINT(bugprone-macro-parentheses)
#define RESOLVE(name) next.name = symbols_from(after_us, #name).address;

static struct { FUNCTIONS(DECLARE) } next;

// The first call may come under any lock of libc's, so this cannot use dlsym. It comes before there
// is a second thread, since making one allocates.
__attribute__((cold, noinline)) static void resolve(void) {
    const struct link_map *after_us = symbols_own_object()->l_next;
    FUNCTIONS(RESOLVE)
}

static inline __typeof__(next) *beneath(void) {
    if (UNLIKELY(!next.free))
        resolve();
    return &next;
}

static inline void *given(unsigned kind, size_t alignment, size_t size, void *block) {
    writer_record(kind, alignment, size, block);
    return block;
}

EXPORT void *malloc(size_t size) { return given(TRACE_MALLOC, 0, size, beneath()->malloc(size)); }

EXPORT void *calloc(size_t count, size_t each) {
    return given(TRACE_CALLOC, 0, count * each, beneath()->calloc(count, each));
}

EXPORT void free(void *block) { beneath()->free(given(TRACE_FREE, 0, 0, block)); }

EXPORT void *realloc(void *block, size_t size) {
    if (block)
        writer_record(TRACE_REALLOC_FROM, 0, 0, block);
    return given(TRACE_REALLOC, 0, size, beneath()->realloc(block, size));
}

EXPORT void *reallocarray(void *block, size_t count, size_t each) {
    size_t size = 0;
    return realloc(block, __builtin_mul_overflow(count, each, &size) ? SIZE_MAX : size);
}

EXPORT int posix_memalign(void **block, size_t alignment, size_t size) {
    int error = beneath()->posix_memalign(block, alignment, size);
    writer_record(TRACE_POSIX_MEMALIGN, alignment, size, error ? NULL : *block);
    return error;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size) {
    void *block = beneath()->aligned_alloc(alignment, size);
    return given(TRACE_ALIGNED_ALLOC, alignment, size, block);
}

EXPORT void *memalign(size_t alignment, size_t size) {
    return given(TRACE_MEMALIGN, alignment, size, beneath()->memalign(alignment, size));
}

EXPORT void *valloc(size_t size) { return given(TRACE_VALLOC, 0, size, beneath()->valloc(size)); }

EXPORT void *pvalloc(size_t size) {
    return given(TRACE_PVALLOC, 0, size, beneath()->pvalloc(size));
}
