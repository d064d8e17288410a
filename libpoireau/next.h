// The definitions that the host would have used without this library.
#pragma once

#include "base.h"
#include "symbols.h"

#define AS_INDEX(name, ...) NEXT_##name,
enum next_index { ALL_FUNCTIONS(AS_INDEX) NEXT_COUNT };

// Where nothing lies beneath, an extension's entry holds its nearest standard function.
extern HIDDEN void *next_functions[NEXT_COUNT];

// For a function that libc's headers declare.
#define NEXT(name) ((__typeof__(&(name)))next_functions[NEXT_##name])

// Any function of at most six integer or pointer arguments can be forwarded as this type.
typedef uintptr_t word;
typedef word any_function(word, word, word, word, word, word);

struct next_allocator {
    bool measures_blocks; // it has a malloc_usable_size of its own
    bool replaces_new;    // its operator new is its malloc under another name
    bool leaves_new;      // the opposite, once the library has started
    size_t (*good_size)(size_t, int);
};

extern HIDDEN struct next_allocator next_allocator;

// Fills the table. Lookups can allocate: such a nested call gets false until malloc is known.
bool next_resolve(void);

bool next_is_resolving(void);

// Once, at start-up: studies the allocator and withdraws exports that have nothing beneath them.
void next_start(void);

// The usable size that callers may count on for a request of `size` bytes.
size_t next_usable_size(size_t size);
