// Where each version of CPython keeps what a walk reads. These are byte offsets.
#pragma once

#include "../../base/base.h"

#include <link.h>

struct cpython_layout {
    uint8_t minor;
    uint8_t thread_id, thread_frame; // in a thread state
    // Each call of the evaluator in 3.10 to 3.12 has a `cframe` on the C stack. From 3.11 that, and
    // not the thread state, holds the frame.
    uint8_t thread_cframe, cframe_frame, cframe_previous;
    uint8_t caller, code, position, owner; // in a frame
    uint8_t locals;                        // likewise, from 3.11. Only the analyzer reads them
    uint8_t file, name, first_line, lines, first_traceable;
    uint8_t code_size; // from 3.11 the bytecode follows
    uint8_t ascii_text, other_text;
};

// The same in all of them.
enum { OBJECT_TYPE = 8, OBJECT_LENGTH = 16, STRING_STATE = 32, BYTES_DATA = 32 };

#define FIELD(type, object, offset) \
    (*(const volatile __typeof__(type) *)((uintptr_t)(object) + (offset)))

// False for a version or a build that is not known. Calls nothing of the interpreter's.
bool cpython_layout(const struct link_map *object, struct cpython_layout *layout);

// The line of the instruction that is `offset` bytes into the code, or 0.
uint32_t cpython_line(const struct cpython_layout *layout, uintptr_t code, long offset);
