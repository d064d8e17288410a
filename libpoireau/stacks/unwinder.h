// Walks the calling thread's stack. It shares no lock or state with the host's unwinder, allocates
// nothing, and needs no buffer: a first walk only hashes, and a second one stores a new stack.
#pragma once

#include "modules.h"
#include "../runtimes/runtime.h"

#include <ucontext.h>

// Interpreters make several native frames for each of their own. So past the second number, while a
// runtime has frames left, the walk takes only those. The address WALK_GAP marks the place.
enum { WALK_MOST_FRAMES = 128, WALK_MOST_MIXED_FRAMES = 56, WALK_GAP = 1 };

struct walk {
    // Inputs.
    uint32_t limit;                // frames wanted
    const ucontext_t *interrupted; // start from this signal's context; NULL for the caller's
    // If set, called for each frame before `depth` counts it. `module` may be NULL.
    void (*visit)(struct walk *, const struct module *module, uintptr_t return_address);
    void (*visit_language)(struct walk *, const struct language_frame *, uint64_t function_key);
    bool with_languages;
    const struct given_stack *given; // if set, it stands for the calling thread's
    // Results. The library's own frames are left out.
    uint64_t hash;
    uint32_t depth;
    bool cut;         // there were more than `limit`
    bool was_unusual; // it needed the full walk
    // Private.
    const struct runtime *runtime; // one that has frames left
    bool has_had_runtime;
    struct runtime_walk language;
};

// Follows cached rules, and checks that the stack can be read before it reads it. False when a
// frame needs more than those rules can say.
bool unwinder_walk_quickly(struct walk *walk);

// Uses a private copy of libgcc's unwinder, which trusts the unwind information.
void unwinder_walk_fully(struct walk *walk);

static inline void unwinder_walk(struct walk *walk) {
    walk->was_unusual = !unwinder_walk_quickly(walk);
    if (walk->was_unusual)
        unwinder_walk_fully(walk);
}

// Repeats an earlier walk by the means that finished it, so that each frame is visited once.
static inline void unwinder_walk_again(struct walk *walk, const struct walk *earlier) {
    if (earlier->was_unusual)
        unwinder_walk_fully(walk);
    else
        unwinder_walk_quickly(walk);
}
