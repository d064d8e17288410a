// The functions that give a thread a stack, and those that let libc take it back.
#include "../../base/libc.h"
#include "../../base/settings.h"
#include "../../base/symbols.h"
#include "../../core/threads.h"
#include "next.h"
#include "start.h"

#include <errno.h>

// Before glibc 2.34 these are in libpthread, which may be loaded after our start.
static void *in_libpthread(const char *name) {
    return symbols_in(symbols_object_named("libpthread.so.0"), name);
}

static int forward(enum next_index index, word a, word b, word c, word d) {
    start_library();
    any_function *next =
        next_is_missing[index] ? in_libpthread(next_names[index]) : next_functions[index];
    return next ? (int)next(a, b, c, d, 0, 0) : ENOSYS;
}

// 0 for a thread that starts detached, or on a stack of the caller's.
static size_t stack_to_keep(const pthread_attr_t *attributes) {
    pthread_attr_t defaults = {0};
    if (!attributes && next_threads.fill_defaults)
        next_threads.fill_defaults(&defaults);
    attributes = attributes ? attributes : &defaults;
    if (!settings.mappings || next_is_missing[NEXT_pthread_create] || !next_threads.stack ||
        !next_threads.stack_size || !next_threads.detach_state)
        return 0;
    int state = 0;
    void *stack = NULL;
    size_t size = 0;
    next_threads.detach_state(attributes, &state);
    next_threads.stack(attributes, &stack, &size);
    if (state != PTHREAD_CREATE_JOINABLE || (stack && (uintptr_t)stack + size))
        return 0;
    // For the default size, this takes a lock that pthread_create is about to take anyway.
    next_threads.stack_size(attributes, &size);
    return size;
}

ENTRY(int, pthread_create, word thread, const pthread_attr_t *attributes, void *(*routine)(void *),
      void *argument) {
    start_library();
    struct launch *launch = threads_prepare(stack_to_keep(attributes), routine, argument);
    if (!launch)
        return forward(NEXT_pthread_create, thread, (word)attributes, (word)routine,
                       (word)argument);
    int error =
        forward(NEXT_pthread_create, thread, (word)attributes, (word)threads_start, (word)launch);
    if (error)
        threads_abandon(launch);
    return error;
}

#define DEFINE_JOINING(name) \
    ENTRY(int, name, word thread, word b, word c, word d) { \
        uint64_t last_serial = threads_last_serial(); \
        int error = forward(NEXT_##name, thread, b, c, d); \
        if (!error) \
            threads_joined(thread, last_serial); \
        return error; \
    }

JOINING_FUNCTIONS(DEFINE_JOINING)

ENTRY(int, pthread_detach, word thread) {
    threads_detaching(thread);
    return forward(NEXT_pthread_detach, thread, 0, 0, 0);
}
