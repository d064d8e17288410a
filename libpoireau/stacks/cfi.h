// Reads DWARF call frame information, as far as ordinary compiled code uses it.
#pragma once

#include "../base/base.h"

// DWARF's register numbers.
#if defined(__x86_64__)
enum { CFI_FRAME_POINTER = 6, CFI_STACK_POINTER = 7, CFI_RETURN_ADDRESS = 16 };
#else
enum { CFI_FRAME_POINTER = 29, CFI_STACK_POINTER = 31, CFI_RETURN_ADDRESS = 30 };
#endif

enum rule_kind {
    RULE_UNUSUAL, // a signal frame, an expression or the like: a job for libgcc
    RULE_LAST,    // the outermost frame, or code with no information
    RULE_FROM_STACK_POINTER,
    RULE_FROM_FRAME_POINTER,
};

// How to get from a frame to its caller. The canonical frame address (CFA) is a register plus
// `cfa_offset`, and is the caller's stack pointer. Saved registers lie so many words below it.
struct rule {
    uint32_t cfa_offset;
    uint16_t kind : 2;
    uint16_t return_address_depth : 14; // 0: still in the link register
    uint16_t frame_pointer_depth;       // 0: unchanged
};

struct fde_place {
    const void *fde; // a function's unwind information, or NULL
    uintptr_t function;
};

// `index` is the .eh_frame_hdr of the module that holds `address`, or NULL.
struct fde_place cfi_find(const uint8_t *index, uintptr_t address);
struct rule cfi_rule(const uint8_t *index, uintptr_t address);
