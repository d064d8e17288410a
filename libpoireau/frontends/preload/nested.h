// An allocator may build one of its functions on another, as when calloc calls malloc. The inner
// call comes back through our hooks, and must not count the block again.
#pragma once

#include "next.h"

// What to call in place of `function`, so that nothing is sampled while it runs. A function that
// does not allocate is returned as it is.
void *nested_wrap(enum next_index index, void *function);

// The same for one of musl's, where only some nest. `has_malloc` says that malloc is musl's too.
void *nested_wrap_musl(enum next_index index, void *function, bool has_malloc);
