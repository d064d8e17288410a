// strdup and strndup. libc's call malloc, where they are sampled, and mimalloc's go round it.
#include "allocate.h"
#include "start.h"

#include <string.h>

typedef char *copy_function(const char *, size_t);

static NOINLINE char *copy_slowly(const char *text, size_t most, enum next_index index) {
    start_library();
    uint64_t position = sampler_position();
    char *copy = ((copy_function *)next_functions[index])(text, most);
    return copy ? sample_unless_seen(copy, strlen(copy) + 1, position) : NULL;
}

#define DEFINE_COPY(name) \
    ENTRY(char *, name, const char *text, size_t most) { \
        if (UNLIKELY(!next_allocator.strdup_calls_malloc)) \
            return copy_slowly(text, most, NEXT_##name); \
        return ((copy_function *)next_functions[NEXT_##name])(text, most); \
    }

COPY_FUNCTIONS(DEFINE_COPY)
