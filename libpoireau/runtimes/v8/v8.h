// Recognises the frames of V8, the engine of Node. Its builtins and the code that it generates have
// no unwind information, but they keep frame pointers. Only x86-64 is known.
#pragma once

#include "../../stacks/modules.h"

// What v8_is_frame reads below a frame pointer.
enum { V8_FRAME_HEADER = 2 * sizeof(uintptr_t) };

void v8_start(void);

// Whether this process has V8, and the address could be in such code. `module` may be NULL.
bool v8_may_own(const struct module *module, uintptr_t address);

// Whether `frame` is that code's own frame pointer. Other code may leave a caller's in the
// register, and to follow that would skip frames. `calls_native`: the frame inside it was not V8's.
bool v8_is_frame(const struct module *module, const uintptr_t *frame, uintptr_t stack,
                 bool calls_native);
