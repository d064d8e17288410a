// conda-forge builds mimalloc without libc's names. These are the ones that its default build has.
#include <mimalloc.h>

#define FORWARD(type, name, parameters, ...) \
    type name parameters { return mi_##name(__VA_ARGS__); }

FORWARD(void *, malloc, (size_t size), size)
FORWARD(void *, calloc, (size_t count, size_t each), count, each)
FORWARD(void *, realloc, (void *block, size_t size), block, size)
FORWARD(void, free, (void *block), block)
FORWARD(void *, memalign, (size_t unit, size_t size), unit, size)
FORWARD(void *, aligned_alloc, (size_t unit, size_t size), unit, size)
FORWARD(int, posix_memalign, (void **block, size_t unit, size_t size), block, unit, size)
FORWARD(void *, valloc, (size_t size), size)
FORWARD(void *, pvalloc, (size_t size), size)
FORWARD(size_t, malloc_usable_size, (void *block), block)
FORWARD(char *, strdup, (const char *text), text)
FORWARD(char *, strndup, (const char *text, size_t most), text, most)
