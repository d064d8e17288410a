// operator delete and the allocators' own functions that take a block, which may be one of ours.
#include "../../heap/owned.h"
#include "allocate.h"
#include "reallocate.h"
#include "start.h"

#include <malloc.h>
#include <string.h>

static NOINLINE void free_if_ours(word block, word second, word third, enum next_index index) {
    if (!free_if_diverted((void *)block))
        FORWARD(index)(block, second, third, 0, 0, 0);
}

static NOINLINE void free_slowly(word block, word second, word third, enum next_index index) {
    if (owned_concerns_free((void *)block))
        free_if_ours(block, second, third, index);
    else
        FORWARD(index)(block, second, third, 0, 0, 0);
}

#define DEFINE_FREE(name) \
    ENTRY(void, name, word block, word second, word third) { \
        if (owned_maybe((void *)block)) \
            free_slowly(block, second, third, NEXT_##name); \
        else \
            ((void (*)(word, word, word))next_functions[NEXT_##name])(block, second, third); \
    }

FREE_FUNCTIONS(DEFINE_FREE)

#define DEFINE_QUERY(name, answer) \
    ENTRY(word, name, word pointer, word size, word third, word fourth) { \
        const struct block *block = \
            owned_maybe_diverted((void *)pointer) ? find_diverted((void *)pointer) : NULL; \
        return block ? (answer) : FORWARD(NEXT_##name)(pointer, size, third, fourth, 0, 0); \
    }

#define DEFINE_SIZE(name) DEFINE_QUERY(name, sample_usable_size(block))
#define DEFINE_EXPAND(name) DEFINE_QUERY(name, size <= sample_usable_size(block) ? pointer : 0)

SIZE_FUNCTIONS(DEFINE_SIZE)
EXPAND_FUNCTIONS(DEFINE_EXPAND)

enum null_frees { NEVER, IF_ZERO, ALWAYS };

// Only the allocator knows what its flags, heaps and alignments mean. So it gets a copy that it
// owns, and ours ends if it succeeds.
static word resize(enum next_index index, word argument[static 6], size_t position,
                   enum null_frees rule) {
    start_library();
    void *old = (void *)argument[position];
    word size = argument[position + 1];
    const struct block *diverted = find_diverted(old);
    char *copy = NULL;
    if (diverted) {
        size_t usable = sample_usable_size(diverted);
        if (!(copy = NEXT(malloc)(usable)))
            return 0;
        // The zeroing variants clear only what lies past the old block's usable size.
        memset(copy + usable, 0, NEXT(malloc_usable_size)(copy) - usable);
        argument[position] = (word)memcpy(copy, old, usable);
    }
    struct block *block = owned_take(old);
    word result = FORWARD(index)(argument[0], argument[1], argument[2], argument[3], argument[4],
                                 argument[5]);
    if (block && result) {
        SCOPED_RESIZE(call, false);
        record_resize(&(struct resize){block, old, (void *)result, .birth.size = size}, &call);
    } else if (block && (rule == ALWAYS || (rule == IF_ZERO && size == 0))) {
        record_death(block);
    } else if (block) {
        if (copy)
            NEXT(free)(copy);
        keep_after_failure(block);
    }
    return result;
}

#define DEFINE_RESIZE(name, position, rule) \
    ENTRY(word, name, word a, word b, word c, word d, word e, word f) { \
        if (owned_maybe((void *)((position) == 0 ? a : b))) \
            return resize(NEXT_##name, (word[]){a, b, c, d, e, f}, position, rule); \
        return FORWARD(NEXT_##name)(a, b, c, d, e, f); \
    }

RESIZE_FUNCTIONS(DEFINE_RESIZE)
