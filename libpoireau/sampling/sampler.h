// Decides which allocations are sampled. exponential.h derives the probabilities. All of its state
// but the seed belongs to one thread.
#pragma once

#include "../base/base.h"

// Bytes up to and including this thread's next sample point, or its next look at the period if that
// comes first. It starts at zero, which sends a thread's first call down the cold path.
extern HIDDEN THREAD_LOCAL uint64_t sampler_countdown;

// The hot path. After true, the caller must call sampler_draw or sampler_restart.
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

struct draw {
    uint64_t weight; // the bytes that the sample stands for; 0: the call is not sampled
    uint64_t period; // of the gap that ended in it
};

// Judges the call by the gap that was already drawn, and draws later ones with `period`. A change
// of period thus never depends on the gap that it applies to, and estimates stay unbiased.
struct draw sampler_draw(size_t size, uint64_t period);

// Keeps a sampled call with just the chance that makes it a sample at the longer `period`.
struct draw sampler_thin(struct draw draw, size_t size, uint64_t period);

// Differs after any allocation of this thread's has been counted.
uint64_t sampler_position(void);

// Forgets this thread's gap. Gaps have no memory, so this adds no bias.
void sampler_restart(void);

// The same, but its next calls are not counted, until it is time to look at the period again.
void sampler_pause(void);

// For each image, before its threads draw.
void sampler_seed(uint64_t seed);

// A random number for placement, from this thread's generator.
uint64_t sampler_random(void);
