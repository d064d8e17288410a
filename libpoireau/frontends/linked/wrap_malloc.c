// These four go together: with any left out, blocks would seem to leak.
#include "wrap.h"

void *__real_malloc(size_t size);
void __real_free(void *block);

// These two are apart so that the unsampled paths need no frame.
__attribute__((noinline)) static void *poireau_malloc(size_t size) {
    OUTER_CALL(call, NULL, size);
    return call.result = __real_malloc(size);
}

__attribute__((noinline)) static void poireau_free(void *block) {
    poireau_freeing(block);
    __real_free(block);
}

WRAPPER(void *, malloc, size_t size) {
    return poireau_skips(size) ? __real_malloc(size) : poireau_malloc(size);
}

WRAPPER(void, free, void *block) {
    if (poireau_may_be_sample(block))
        poireau_free(block);
    else
        __real_free(block);
}

WRAPPER(void *, calloc, size_t count, size_t each) {
    OUTER_CALL(call, NULL, count * each); // if that overflows, the call fails
    return call.result = __real_calloc(count, each);
}

WRAPPER(void *, realloc, void *old, size_t size) {
    OUTER_CALL(call, old, size);
    return call.result = __real_realloc(old, size);
}
