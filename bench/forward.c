// The floor: a preload that only passes calls on, to whichever allocator is next. Without FORWARD
// it is an empty preload.
#ifdef FORWARD
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

// The first call finds the next definition, and each later one is a single jump.
#define PASS_ON(type, name, parameters, arguments) \
    static type first_##name parameters; \
    static type(*next_##name) parameters = first_##name; \
    static type first_##name parameters { \
        next_##name = dlsym(RTLD_NEXT, #name); \
        return next_##name arguments; \
    } \
    type name parameters { return next_##name arguments; }

PASS_ON(void *, malloc, (size_t size), (size))
PASS_ON(void *, calloc, (size_t count, size_t each), (count, each))
PASS_ON(void *, realloc, (void *block, size_t size), (block, size))
PASS_ON(void, free, (void *block), (block))
#else
int nothing;
#endif
