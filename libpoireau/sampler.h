// Decides which allocations are sampled. exponential.h derives the probabilities.
#pragma once

#include "base.h"

// Bytes up to and including this thread's next sample point. It starts at zero, which sends a
// thread's first call, and so the process's, down the cold path.
extern HIDDEN THREAD_LOCAL uint64_t sampler_countdown;

// The hot path. After true, the caller must call sampler_confirm with the same size.
static ALWAYS_INLINE bool sampler_expired(size_t size) {
    bool expired;
#ifdef __x86_64__
    // Compilers do not fuse the comparison into the subtraction.
    __asm__("subq %2, %0" : "+m"(sampler_countdown), "=@ccbe"(expired) : "r"(size));
#else
    expired = sampler_countdown <= size;
    sampler_countdown -= size;
#endif
    return UNLIKELY(expired);
}

// Starts the library if need be, draws the next gap, and says whether to sample this call.
bool sampler_confirm(size_t size);

// Forgets this thread's gap. Gaps have no memory, so this adds no bias.
void sampler_restart(void);

// A random number for placement, from this thread's generator.
uint64_t sampler_random(void);
