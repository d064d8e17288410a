// Included ahead of every source, so that each atomic operation is a place where the test may
// switch threads. The released library has no such code.
#pragma once

#include "../../libpoireau/base/base.h"

void interleave_step(void);

#undef LOAD
#undef STORE
#undef ADD
#undef SUBTRACT
#undef EXCHANGE
#undef CAS
#define LOAD(atomic, order) (interleave_step(), atomic_load(atomic))
#define STORE(atomic, value, order) (interleave_step(), ({ atomic_store(atomic, value); }))
#define ADD(atomic, value, order) (interleave_step(), atomic_fetch_add(atomic, value))
#define SUBTRACT(atomic, value, order) (interleave_step(), atomic_fetch_sub(atomic, value))
#define EXCHANGE(atomic, value, order) (interleave_step(), atomic_exchange(atomic, value))
#define CAS(atomic, expected, value, order) \
    ({ \
        __auto_type desired = (value); \
        interleave_step(); \
        atomic_compare_exchange_strong(atomic, expected, desired); \
    })

// Two threads, `a` and `b`. `after` checks the outcome, and leaves all ready for `before` again.
struct race {
    const char *name;
    void (*before)(void), (*a)(void), (*b)(void), (*after)(void);
};

// Runs it under every schedule that has up to two preemptions. Returns how many there were.
long interleave(const struct race *race);
