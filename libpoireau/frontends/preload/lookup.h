// Finds the definitions that come after ours, and studies the allocator among them.
#pragma once

#include <link.h>

// Fills in all of next.h, from this object and those that follow. The caller has run libc_start.
void lookup_next_functions(const struct link_map *after_us);
