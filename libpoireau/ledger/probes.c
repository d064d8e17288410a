#include "probes.h"

#include "../base/process.h"
#include "../sampling/period.h"
#include "usdt.h"

// perf cannot register two sites of one name whose operands differ, so none may be copied.
#ifdef __clang__
#define ONE_SITE __attribute__((noinline, used))
#else
#define ONE_SITE __attribute__((noinline, noclone))
#endif

#define BLOCK(sample) (sample)->id, (sample)->address, (sample)->size
#define ORIGIN(sample) (sample)->period, process.image
#define NO_SAMPLE period_now(), process.image
#define FIRE(count, ...) USDT_PROBE(count, __VA_ARGS__)

ONE_SITE void probe_malloc(const struct sample *sample) {
    FIRE(5, libpoireau, malloc, BLOCK(sample), ORIGIN(sample));
}

ONE_SITE void probe_calloc(size_t count, size_t each, const struct sample *sample) {
    FIRE(7, libpoireau, calloc, count, each, BLOCK(sample), ORIGIN(sample));
}

ONE_SITE void probe_realloc(const void *old, size_t old_size, const struct sample *sample) {
    FIRE(7, libpoireau, realloc, old, old_size, BLOCK(sample), ORIGIN(sample));
}

ONE_SITE void probe_realloc_from_tracked(const struct sample *old, const struct sample *sample) {
    FIRE(8, libpoireau, realloc_from_tracked, BLOCK(old), BLOCK(sample), ORIGIN(sample));
}

ONE_SITE void probe_realloc_to_regular(const struct sample *old, const void *address, size_t size) {
    FIRE(7, libpoireau, realloc_to_regular, BLOCK(old), address, size, ORIGIN(old));
}

ONE_SITE void probe_free(const struct sample *sample) {
    FIRE(5, libpoireau, free, BLOCK(sample), ORIGIN(sample));
}

ONE_SITE void probe_calloc_overflow(size_t count, size_t each) {
    FIRE(4, libpoireau, calloc_overflow, count, each, NO_SAMPLE);
}

ONE_SITE void probe_mmap_failed(size_t size, size_t alignment, size_t padded, int error) {
    FIRE(6, libpoireau, mmap_failed, size, alignment, padded, (uint64_t)error, NO_SAMPLE);
}

ONE_SITE void probe_fault(unsigned kind, const void *address, const struct sample *sample) {
    FIRE(7, libpoireau, fault, (uint64_t)kind, address, BLOCK(sample), ORIGIN(sample));
}

ONE_SITE void probe_exit(void) { FIRE(2, libpoireau, exit, NO_SAMPLE); }

// Consumers of otel_memory may ignore the note, and read the registers of a call's arguments.
#ifdef __aarch64__
#define FIRST "x0"
#define SECOND "x1"
#define THIRD "x2"
#else
#define FIRST "rdi"
#define SECOND "rsi"
#define THIRD "rdx"
#endif

ONE_SITE void probe_otel_alloc(const struct sample *sample) {
    register uint64_t address __asm__(FIRST) = (uintptr_t)sample->address;
    register uint64_t size __asm__(SECOND) = sample->size;
    register uint64_t weight __asm__(THIRD) = sample->weight;
    FIRE(3, otel_memory, alloc, address, size, weight);
}

ONE_SITE void probe_otel_free(const struct sample *sample) {
    register uint64_t address __asm__(FIRST) = (uintptr_t)sample->address;
    FIRE(1, otel_memory, free, address);
}
