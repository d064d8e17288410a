// Attributes and arithmetic that every file of the library uses.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define HIDDEN __attribute__((visibility("hidden")))
#define NOINLINE __attribute__((noinline))
#define ALWAYS_INLINE inline __attribute__((always_inline))
// Initial-exec access never calls into the loader, which may allocate.
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define COUNT(array) (sizeof(array) / sizeof *(array))

// Every atomic operation states its order, and each acquire names the release that it pairs with.
#define RELAXED memory_order_relaxed
#define ACQUIRE memory_order_acquire
#define RELEASE memory_order_release
#define ACQUIRE_RELEASE memory_order_acq_rel
#define LOAD(atomic, order) atomic_load_explicit(atomic, order)
#define STORE(atomic, value, order) atomic_store_explicit(atomic, value, order)
#define ADD(atomic, value, order) atomic_fetch_add_explicit(atomic, value, order)
#define SUBTRACT(atomic, value, order) atomic_fetch_sub_explicit(atomic, value, order)
#define EXCHANGE(atomic, value, order) atomic_exchange_explicit(atomic, value, order)
// On failure it loads the present value into *expected, acquiring if `order` does.
#define CAS(atomic, expected, value, order) \
    atomic_compare_exchange_strong_explicit(atomic, expected, value, order, \
                                            (order) == RELAXED || (order) == RELEASE ? RELAXED \
                                                                                     : ACQUIRE)

// Checked in test builds only: a released library never stops its host.
#ifdef POIREAU_CHECKED
#define INVARIANT(condition) ((condition) ? (void)0 : __builtin_trap())
#else
#define INVARIANT(condition) ((void)sizeof(!(condition)))
#endif

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

// 2^64 divided by the golden ratio: multiplying by it spreads a key over the high bits.
#define GOLDEN UINT64_C(0x9e3779b97f4a7c15)

_Static_assert(sizeof(void *) == 8, "Poireau needs a 64-bit target");

typedef unsigned __int128 uint128;

static inline size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
static inline size_t larger(size_t a, size_t b) { return a > b ? a : b; }
static inline bool is_power_of_two(size_t n) { return n != 0 && (n & (n - 1)) == 0; }
static inline unsigned floor_log2(uint64_t n) { return 63 - (unsigned)__builtin_clzll(n); }

// `unit` is a power of two.
static inline size_t round_up(size_t n, size_t unit) { return (n + unit - 1) & ~(unit - 1); }
static inline size_t round_down(size_t n, size_t unit) { return n & ~(unit - 1); }

// Sizes fall into four classes for each doubling. `size` is at least 1.
static inline unsigned size_class(size_t size) {
    if (size <= 4)
        return (unsigned)size - 1;
    unsigned shift = floor_log2(size - 1) - 2;
    return 4 * shift + (unsigned)((size - 1) >> shift);
}

// The largest size in the class of `size`.
static inline size_t class_ceiling(size_t size) {
    return size <= 4 ? size : round_up(size, (size_t)1 << (floor_log2(size - 1) - 2));
}

static inline uint64_t hash_step(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * GOLDEN;
    return hash ^ (hash >> 32);
}

// Returns whether it raised the value.
static inline bool raise_to(_Atomic uint64_t *atomic, uint64_t value) {
    uint64_t seen = LOAD(atomic, RELAXED);
    while (seen < value)
        if (CAS(atomic, &seen, value, RELAXED))
            return true;
    return false;
}
