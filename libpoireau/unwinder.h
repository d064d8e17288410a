// Walks the calling thread's stack. It shares no lock or state with the host's unwinder, allocates
// nothing, and needs no buffer: a first walk only hashes, and a second one stores a new stack.
#pragma once

#include "modules.h"

enum { WALK_MOST_FRAMES = 128 };

struct walk {
    // Inputs.
    uint32_t limit;   // frames wanted
    uintptr_t first;  // leave out the frames before this faulting instruction; 0 for none
    uint64_t *frames; // where to store them, or NULL
    void (*saw_module)(const struct module *); // called as they are stored
    // Results. The library's own frames are left out.
    uint64_t hash;
    uint32_t depth;
    bool cut; // there were more than `limit`
};

// `stack_top` is the top of the main thread's stack, or 0.
void unwinder_start(uintptr_t stack_top);

// Follows cached rules, and checks that the stack can be read before it reads it. False when a
// frame needs more than those rules can say.
bool unwinder_walk_quickly(struct walk *walk);

// Uses a private copy of libgcc's unwinder, which trusts the unwind information.
void unwinder_walk_fully(struct walk *walk);

static inline void unwinder_walk(struct walk *walk) {
    if (walk->first || !unwinder_walk_quickly(walk))
        unwinder_walk_fully(walk);
}
