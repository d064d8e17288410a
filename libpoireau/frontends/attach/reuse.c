#include "reuse.h"

#include "../../core/sample.h"
#include "../../heap/owned.h"
#include "../preload/next.h"

static void *allocator[NEXT_COUNT];

static NOINLINE void *end_stale(void *address) {
    struct block *stale = owned_take(address);
    if (stale) {
        ledger_note_missed_free(&stale->sample);
        record_death(stale);
    }
    return address;
}

#define CHECKED_FUNCTIONS(X) X(malloc) X(calloc) X(realloc) X(aligned_alloc) X(memalign)

#define DEFINE_CHECKED(name) \
    static void *checked_##name(word first, word second) { \
        void *address = ((void *(*)(word, word))allocator[NEXT_##name])(first, second); \
        return owned_maybe(address) ? end_stale(address) : address; \
    }

CHECKED_FUNCTIONS(DEFINE_CHECKED)

static int checked_posix_memalign(void **result, size_t alignment, size_t size) {
    __typeof__(&checked_posix_memalign) next = allocator[NEXT_posix_memalign];
    int error = next(result, alignment, size);
    if (!error && owned_maybe(*result))
        end_stale(*result);
    return error;
}

static void watch(enum next_index index, void *checked) {
    // An unknown allocator may build the rest on malloc, and a new sample would then look stale.
    if (index == NEXT_malloc || next_allocator.is_glibc || next_allocator.is_well_known) {
        allocator[index] = next_functions[index];
        next_functions[index] = checked;
    }
}

void reuse_watch(void) {
#define WATCH(name) watch(NEXT_##name, checked_##name);
    CHECKED_FUNCTIONS(WATCH)
    WATCH(posix_memalign)
}
