// This thread's latest samples from malloc and mmap. If the program then reports a block inside one
// (reports.h), that one is a pool's memory, and must give way to the pool's blocks.
#pragma once

#include "../base/base.h"

struct source {
    char *start; // NULL: there is none
    size_t size : 63;
    bool is_mapping : 1;
};

void sources_note(void *address, size_t size, bool is_mapping);

// Forgets and returns one that held `address` when it was noted.
struct source sources_take(const void *address);
