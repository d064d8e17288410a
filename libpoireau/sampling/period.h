// The period that gaps are drawn with: a fixed one, or `auto`, the shortest that fits two budgets.
// Any thread may call these. Its words order nothing, since any period gives unbiased estimates.
#pragma once

#include "../base/base.h"

// A number of bytes, which is clamped, or PERIOD_AUTO.
void period_choose(uint64_t choice);
uint64_t period_chosen(void);

// The present period.
uint64_t period_now(void);

// For auto, in a new child.
void period_begin_child(uint64_t now);

// How many bytes a thread may allocate before it looks at the period again.
uint64_t period_recheck_bytes(void);

// For auto: counts time that was spent on a sample.
void period_charge(uint64_t nanoseconds);

// For auto: moves the period to fit the time charged lately, and a heap of `live_bytes`.
void period_review(uint64_t now, uint64_t live_bytes);
