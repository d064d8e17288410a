// What musl needs from a library that replaces its malloc.
#pragma once

#include "../base/base.h"

// Once malloc is replaced, musl's calloc no longer trusts a fresh mapping to be zero, and reads
// every page of it. From this size a block has a mapping of its own.
#define MUSL_MAPPED_SIZE (128 * KIB)

// Zeroes a block of at least that size, and touches only its first and last pages.
void *musl_zero_mapped(void *block, size_t size);
