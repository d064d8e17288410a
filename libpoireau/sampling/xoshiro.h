// xoshiro256+, seeded by SplitMix64. Written from the algorithm that David Blackman and Sebastiano
// Vigna published in "Scrambled Linear Pseudorandom Number Generators". Its lowest bits are weak.
#pragma once

#include "../base/base.h"

struct xoshiro {
    uint64_t state[4];
};

static inline uint64_t splitmix_next(uint64_t *counter) {
    uint64_t mixed = *counter += GOLDEN;
    mixed = (mixed ^ (mixed >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ (mixed >> 27)) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ (mixed >> 31);
}

static inline void xoshiro_seed(struct xoshiro *generator, uint64_t seed) {
    for (size_t i = 0; i < COUNT(generator->state); i++)
        generator->state[i] = splitmix_next(&seed);
}

static inline uint64_t xoshiro_next(struct xoshiro *generator) {
    uint64_t *state = generator->state;
    const uint64_t a = state[0], b = state[1], c = state[2], d = state[3];
    state[0] = a ^ b ^ d;
    state[1] = a ^ b ^ c;
    state[2] = a ^ c ^ (b << 17);
    state[3] = (b ^ d) << 45 | (b ^ d) >> 19;
    return a + d;
}
