// Finds the Go code that called into C. cgo runs C on the thread's own stack, while the caller's
// frames stay on its goroutine's, linked by frame pointers. Only x86-64 is known.
#pragma once

#include "../../stacks/modules.h"

struct go_walk {
    uintptr_t frame, top;
};

// `stack` and `frame` are the registers at a return into Go's own code. False unless that is the
// return from a cgo call, and the goroutine's stack is still where it was then.
bool go_begin(struct go_walk *walk, uintptr_t stack, uintptr_t frame);

// The next return address, or 0 at the end.
uintptr_t go_next(struct go_walk *walk, const struct module *module);
