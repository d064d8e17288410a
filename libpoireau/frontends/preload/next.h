// The definitions that the host would have used without this library.
#pragma once

#include "../../base/base.h"
#include "exports.h"

#include <link.h>
#include <pthread.h>

#define AS_INDEX(name, ...) NEXT_##name,
enum next_index { ALL_FUNCTIONS(AS_INDEX) NEXT_COUNT };

// Where nothing lies beneath, an extension's entry holds its nearest standard function. Like all
// here it is written by lookup.c alone, with the same values by every thread that runs it.
extern HIDDEN void *next_functions[NEXT_COUNT];
extern HIDDEN bool next_is_missing[NEXT_COUNT];
extern HIDDEN const char *const next_names[NEXT_COUNT];

// For a function that libc's headers declare.
#define NEXT(name) ((__typeof__(&(name)))next_functions[NEXT_##name])

// Any function of at most six integer or pointer arguments can be forwarded as this type.
typedef uintptr_t word;
typedef word any_function(word, word, word, word, word, word);
#define FORWARD(index) ((any_function *)next_functions[index])

struct next_allocator {
    bool is_glibc;
    bool is_well_known;   // jemalloc, tcmalloc or mimalloc, whose new is malloc by another name
    bool measures_blocks; // it has a malloc_usable_size of its own
    // Whether operator new and strdup are known to call malloc, where they are sampled.
    bool new_calls_malloc, strdup_calls_malloc;
    const struct link_map *object;
};

extern HIDDEN struct next_allocator next_allocator;

// Readers of a thread's attributes. Each may be NULL.
struct next_threads {
    int (*detach_state)(const pthread_attr_t *, int *);
    int (*stack)(const pthread_attr_t *, void **, size_t *);
    int (*stack_size)(const pthread_attr_t *, size_t *);
    int (*fill_defaults)(pthread_attr_t *); // for musl; glibc's defaults are all zeroes
};

extern HIDDEN struct next_threads next_threads;
