/* Poireau's sampler, for a program's own allocator or pools. docs/linking.md is the manual.
 *
 *     cc server.c $(poireau lib --link-flags)
 *
 * Any thread may make any of these calls, under any lock. None allocates, waits or changes errno.
 */
#ifndef POIREAU_H
#define POIREAU_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define POIREAU_INLINE static __inline__ __attribute__((__always_inline__, __unused__))

/* After allocating `block`, which may be NULL. */
POIREAU_INLINE void poireau_record_alloc(void *block, size_t size);

/* Before freeing `block`, or letting another thread have it. It may be NULL. */
POIREAU_INLINE void poireau_record_free(void *block);

#pragma GCC visibility push(hidden)

/* Round a call that resizes `old`, or that allocates if `old` is NULL. Nothing else is sampled on
 * this thread in between. A NULL result keeps the old block, unless `size` is 0. */
struct poireau_call {
    void *opaque[4];
};

void poireau_begin_call(struct poireau_call *call, void *old);
void poireau_end_call(struct poireau_call *call, void *result, size_t size);

/* The rest is private, and belongs to the archive that came with this header. */
extern __thread uint64_t poireau_countdown __attribute__((__tls_model__("initial-exec")));
extern uint8_t poireau_filter[], poireau_threshold;

void poireau_allocated(void *block, size_t size) __attribute__((__cold__));
void poireau_freeing(void *block) __attribute__((__cold__));

#pragma GCC visibility pop

/* The first counts the bytes, unless they reach this thread's next sample. Compilers spend twice
 * as many instructions on these two. */
#if defined(__x86_64__) && defined(__GCC_ASM_FLAG_OUTPUTS__)
POIREAU_INLINE int poireau_skips(size_t size) {
    int reaches;
    __asm__("sub {%2, %0|%0, %2}" : "+m"(poireau_countdown), "=@ccbe"(reaches) : "r"(size));
    if (__builtin_expect(!reaches, 1))
        return 1;
    poireau_countdown += size;
    return 0;
}

POIREAU_INLINE int poireau_may_be_sample(const void *block) {
    size_t hash;
    int may_be;
    __asm__("imul {$1025, %k1, %k0|%k0, %k1, 1025}\n shr {$14, %k0|%k0, 14}"
            : "=r"(hash)
            : "r"(block)
            : "cc");
    __asm__("cmp {%2, %1|%1, %2}"
            : "=@ccae"(may_be)
            : "q"(__atomic_load_n(&poireau_filter[hash], __ATOMIC_RELAXED)),
              "m"(poireau_threshold));
    return __builtin_expect(may_be, 0) != 0;
}
#else
POIREAU_INLINE int poireau_skips(size_t size) {
    if (__builtin_expect(poireau_countdown <= size, 0))
        return 0;
    poireau_countdown -= size;
    return 1;
}

POIREAU_INLINE int poireau_may_be_sample(const void *block) {
    uint32_t hash = (uint32_t)(uintptr_t)block * 1025U >> 14;
    return __atomic_load_n(&poireau_filter[hash], __ATOMIC_RELAXED) >=
           __atomic_load_n(&poireau_threshold, __ATOMIC_RELAXED);
}
#endif

POIREAU_INLINE void poireau_record_alloc(void *block, size_t size) {
    if (!poireau_skips(size))
        poireau_allocated(block, size);
}

POIREAU_INLINE void poireau_record_free(void *block) {
    if (poireau_may_be_sample(block))
        poireau_freeing(block);
}

#ifdef __cplusplus
}
#endif

#endif
