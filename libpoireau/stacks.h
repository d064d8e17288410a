// Stores each distinct stack, and the modules that it names, in the ledger once.
#pragma once

#include "base.h"

// The offset of the calling thread's stack, or 0. `first` is as in struct walk. `samples` is how
// many the ledger's table has room for, which sets how much may be spent on stacks.
uint32_t stacks_capture(uintptr_t first, size_t samples);

// In a child, whose ledger starts empty.
void stacks_forget(void);
