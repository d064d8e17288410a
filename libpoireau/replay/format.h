// The layout of a trace, version 2. docs/formats.md describes it, and stored traces rely on it.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TRACE_MAGIC "poireau trace\n"

enum { TRACE_WITHOUT_THREAD_ENDS = 1, TRACE_VERSION = 2 };
enum { TRACE_CHECK_BITS = 16, TRACE_LONGEST_RECORD = 64 };

struct trace_header {
    char magic[16];
    uint32_t version;
    uint32_t stopped_by; // the errno that ended the recording early
    // The file's length in whole records << 16 | the low bits of the check. One store moves both.
    _Atomic uint64_t end;
    uint32_t process;
    char name[28];
};

// A record is a byte of kind and flags, then LEB128 numbers: [alignment] [size] [address].
enum trace_kind {
    TRACE_FREE = 1,
    TRACE_MALLOC,
    TRACE_CALLOC,
    TRACE_REALLOC, // its result; its argument came earlier, since another thread may reuse that
    TRACE_VALLOC,
    TRACE_PVALLOC,
    TRACE_POSIX_MEMALIGN,
    TRACE_ALIGNED_ALLOC,
    TRACE_MEMALIGN,
    TRACE_REALLOC_FROM,
    TRACE_THREAD,     // the number of the thread that makes the calls which follow
    TRACE_CHECK,      // the check of all the records so far
    TRACE_THREAD_END, // its destructors may still make calls
    TRACE_KIND_MASK = 15,
};

// An address is its distance from the thread's last one, zigzag-coded, in units of 16 bytes.
enum trace_flag { TRACE_NULL = 16, TRACE_IN_BYTES = 32, TRACE_SAME = 64 };

static inline bool trace_has_size(unsigned kind) {
    return kind >= TRACE_MALLOC && kind <= TRACE_MEMALIGN;
}

static inline bool trace_has_alignment(unsigned kind) {
    return kind >= TRACE_POSIX_MEMALIGN && kind <= TRACE_MEMALIGN;
}

struct trace_call {
    unsigned kind;
    uint32_t thread;
    uint64_t alignment, size, address;
};

static inline uint64_t trace_check(uint64_t check, const struct trace_call *call) {
    uint64_t mixed = (check ^ call->address) + (call->size << 20) + (call->alignment << 8) +
                     ((uint64_t)call->thread << 40) + call->kind;
    mixed *= UINT64_C(0x9e3779b97f4a7c15);
    return mixed ^ mixed >> 32;
}
