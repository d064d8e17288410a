// The period that gaps are drawn with: a fixed one, or `auto`, the shortest that fits two budgets.
// Any thread may call these. Its words order nothing, since any period gives unbiased estimates.
#pragma once

#include "../base/base.h"

// With auto, larger blocks may be sampled at a longer period than the smallest, so that buffers
// which come and go do not hide a leak of small blocks. The ledger's format has these classes.
enum { PERIOD_CLASSES = 3 };
static inline unsigned period_class(size_t size) {
    return (unsigned)(size >= 4 * KIB) + (unsigned)(size >= 64 * KIB);
}

// A number of bytes, which is clamped, or PERIOD_AUTO.
void period_choose(uint64_t choice);
uint64_t period_chosen(void);

// The present period of the smallest blocks, and that of any class, which is never shorter.
uint64_t period_now(void);
uint64_t period_of(unsigned class);

// For auto, in a new child.
void period_begin_child(uint64_t now);

// How many bytes a thread may allocate before it looks at the period again.
uint64_t period_recheck_bytes(void);

// For auto: counts time that was spent on a sample of that class.
void period_charge(unsigned class, uint64_t nanoseconds);

// For auto: a block was drawn at the shortest period, and passed over for its class's.
void period_charge_thinning(size_t size);

// For auto: moves the period to fit the time charged lately, and a heap of `live_bytes`.
void period_review(uint64_t now, uint64_t live_bytes);

// For auto: charges and reviews a collected heap's period, which it returns. A runtime allocates
// far more there than from malloc, so the periods differ, but they share one budget of time.
uint64_t period_review_collected(uint64_t now, uint64_t nanoseconds, uint64_t live_bytes);
