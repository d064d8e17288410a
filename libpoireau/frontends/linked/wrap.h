// For the linker's --wrap=NAME, which sends calls of NAME to __wrap_NAME, and those of __real_NAME
// to NAME. Each wrap_*.c is a member of the archive, and is linked in only when it is asked for.
#pragma once

#include "poireau.h"

#include <stdbool.h>

#define WRAPPER(type, name, ...) \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)

// One allocating function may call another, as calloc may call malloc, and that call is wrapped
// too. So nothing is counted during the outer one. This ends properly even if the call throws.
struct outer_call {
    uint64_t countdown; // 0: `call` is in use instead
    struct poireau_call call;
    void *result;
    size_t size;
};

POIREAU_INLINE void poireau_begin_outer(struct outer_call *outer, void *old, size_t size) {
    bool is_plain = !(old && poireau_may_be_sample(old)) && poireau_skips(size);
    outer->countdown = is_plain ? poireau_countdown : 0;
    outer->result = NULL;
    outer->size = size;
    if (is_plain)
        poireau_countdown = UINT64_MAX;
    else
        poireau_begin_call(&outer->call, old);
}

POIREAU_INLINE void poireau_end_outer(struct outer_call *outer) {
    if (outer->countdown)
        poireau_countdown = outer->countdown;
    else
        poireau_end_call(&outer->call, outer->result, outer->size);
}

#define OUTER_CALL(name, old, size) \
    __attribute__((cleanup(poireau_end_outer))) struct outer_call name; \
    poireau_begin_outer(&(name), old, size)
