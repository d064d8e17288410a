// The sampler's mathematics, in integers so that the host's floating-point flags stay untouched.
//
// Sample points fall on the stream of allocated bytes as a Poisson process with one point every R
// bytes, so the gaps are exponential. A block of s bytes holds a point with probability
// p = 1 - exp(-s/R), and counting it as s/p bytes when it does is an unbiased estimate.
#pragma once

#include "../base/base.h"

// Fixed point, with 56 bits of fraction.
#define FRACTION_BITS 56
#define FIXED_ONE (UINT64_C(1) << FRACTION_BITS)
#define FIXED_LN2 UINT64_C(0xb17217f7d1cf79)

static inline uint64_t fixed_multiply(uint64_t a, uint64_t b) {
    return (uint64_t)((uint128)a * b >> FRACTION_BITS);
}

// floor(-ln(u) * period) + 1, where u = random / 2^64. A block of s bytes reaches a gap of at most
// s, which has exactly the probability p above.
static inline uint64_t exponential_gap(uint64_t random, uint64_t period) {
    // u = m / 2^(zeros + 1) with m in [1, 2), and ln m = 2 atanh(z) with z = (m - 1) / (m + 1).
    random |= 1;
    unsigned zeros = 63 - floor_log2(random);
    const uint64_t one = UINT64_C(1) << 31;
    uint64_t mantissa = random << zeros >> 32;
    uint64_t z = ((mantissa - one) << 32) / (mantissa + one) << (FRACTION_BITS - 32);
    uint64_t square = fixed_multiply(z, z);
    uint64_t series = 0;
#pragma GCC unroll 8
    for (int odd = 15; odd > 0; odd -= 2)
        series = FIXED_ONE / (unsigned)odd + fixed_multiply(series, square);
    uint64_t logarithm = (zeros + 1) * FIXED_LN2 - 2 * fixed_multiply(z, series);
    return fixed_multiply(logarithm, period) + 1;
}

// s/p, the bytes that a sample stands for, to about one part in a million.
static inline uint64_t exponential_weight(uint64_t size, uint64_t period) {
    const unsigned certain = 32; // beyond this many periods, p is 1 within 1e-13
    if (size >= certain * period)
        return size;
    // s/p = R / g(s/R) with g(x) = (1 - exp(-x)) / x. A short series gives g near zero, and
    // g(2x) = g(x) (1 - x g(x) / 2) takes it from there.
    uint64_t x = (uint64_t)(((uint128)size << FRACTION_BITS) / period);
    unsigned halvings = 0;
    for (; x > FIXED_ONE / 16; x /= 2)
        halvings++;
    uint64_t g = FIXED_ONE;
#pragma GCC unroll 4
    for (unsigned term = 5; term > 1; term--)
        g = FIXED_ONE - fixed_multiply(x / term, g);
    for (; halvings > 0; halvings--, x *= 2)
        g = fixed_multiply(g, FIXED_ONE - fixed_multiply(x, g) / 2);
    return larger(size, (uint64_t)((((uint128)period << FRACTION_BITS) + g / 2) / g));
}
