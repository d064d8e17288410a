// The sampled mappings. Nothing here locks or waits, so two threads that cut one mapping at the
// same instant may leave a piece of it in the ledger. That piece has no resident pages, and goes
// when its address is next mapped.
#pragma once

#include "../base/base.h"

// For a range that has just been mapped. It replaces whatever was there.
void mappings_add(void *address, size_t length, bool may_sample);

// For a range that is being unmapped. What is left of a sample keeps its stack and its age.
void mappings_remove(void *address, size_t length);
