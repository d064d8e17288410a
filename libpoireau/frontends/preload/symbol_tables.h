// Two changes to what the loader finds in its later look-ups. Each is made once, after
// lookup_next_functions.
#pragma once

#include <link.h>
#include <stdbool.h>

// A plug-in loaded later may bring libstdc++, its own operator new or a private jemalloc, and we
// would outrank them with nothing to forward to. The loader passes over a symbol whose value is
// zero, so clearing ours lets the plug-in bind as it would without us.
void withdraw_unbacked_exports(void);

// dlsym on the allocator's own handle, which foreign-function layers use, passes over a preload. So
// does an RTLD_DEEPBIND plug-in. This points the allocator's symbols for the functions that take a
// block at our hooks for them. False if its own `free` or `realloc` can still be looked up.
bool repoint_allocator_symbols(const struct link_map *allocator);
