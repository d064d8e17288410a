// The sampled mappings.
#pragma once

#include "../base/base.h"

// For a range that has just been mapped. It replaces whatever was there.
void mappings_add(void *address, size_t length, bool may_sample);

// For a range that is being unmapped. `last_serial` was read before the system call.
uint64_t mappings_last_serial(void);
void mappings_remove(void *address, size_t length, uint64_t last_serial);
