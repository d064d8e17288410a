// operator delete and the allocators' own functions that take a block, which may be one of ours.
#include "owned.h"
#include "sample.h"

#include <malloc.h>
#include <string.h>

#define FORWARD(index) ((any_function *)next_functions[index])

static NOINLINE void free_slowly(word block, word second, word third, enum next_index index) {
    if (!sample_free((void *)block) && next_resolve())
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

static const struct block *diverted(word pointer) {
    const struct block *block = owned_find((void *)pointer);
    next_resolve();
    return block && block->slot ? block : NULL;
}

#define DEFINE_QUERY(name, answer) \
    ENTRY(word, name, word pointer, word size, word third, word fourth) { \
        const struct block *block = owned_maybe((void *)pointer) ? diverted(pointer) : NULL; \
        return block ? (answer) : FORWARD(NEXT_##name)(pointer, size, third, fourth, 0, 0); \
    }

#define DEFINE_SIZE(name) DEFINE_QUERY(name, block->usable)
#define DEFINE_EXPAND(name) DEFINE_QUERY(name, size <= block->usable ? pointer : 0)

SIZE_FUNCTIONS(DEFINE_SIZE)
EXPAND_FUNCTIONS(DEFINE_EXPAND)

enum null_frees { NEVER, IF_ZERO, ALWAYS };

// Only the allocator knows what its flags, heaps and alignments mean. So it gets a copy that it
// owns, and ours ends if it succeeds.
static word resize(enum next_index index, word argument[static 6], size_t position,
                   enum null_frees rule) {
    next_resolve();
    word size = argument[position + 1];
    struct block *block = owned_find((void *)argument[position]);
    void *copy = NULL;
    if (block && block->slot) {
        if (!(copy = NEXT(malloc)(block->usable)))
            return 0;
        // The zeroing variants clear only what lies past the old block's usable size.
        memset((char *)copy + block->usable, 0, NEXT(malloc_usable_size)(copy) - block->usable);
        argument[position] = (word)memcpy(copy, block->sample.address, block->usable);
    } else if (block) {
        owned_take(block->sample.address);
    }
    word result = FORWARD(index)(argument[0], argument[1], argument[2], argument[3], argument[4],
                                 argument[5]);
    if (!block)
        return result;
    if (result || rule == ALWAYS || (rule == IF_ZERO && size == 0)) {
        if (copy)
            owned_take(block->sample.address);
        sample_give_up(block, (void *)result, size);
    } else if (copy) {
        NEXT(free)(copy);
    } else if (!owned_add(block)) {
        sample_give_up(block, NULL, 0);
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
