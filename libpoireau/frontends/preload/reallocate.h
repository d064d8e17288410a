// The cold path of realloc. The old block's sample ends, and the new one is drawn afresh.
#pragma once

#include "../../heap/block.h"

// For a call whose pointer may be a sample, or whose countdown has expired.
void *reallocate_slowly(void *old, size_t size, bool expired);

// Puts back a block that was taken from the table for a resize that failed.
void keep_after_failure(struct block *block);
