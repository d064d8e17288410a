// Recognises the frames of V8, the engine of Node. Its builtins and the code that it generates have
// no unwind information, but they keep frame pointers. Only x86-64 and arm64 are known.
#pragma once

#include "../../stacks/modules.h"
#include "../runtime.h"

// What v8_is_frame reads below a frame pointer.
enum { V8_FRAME_HEADER = 2 * sizeof(uintptr_t) };

void v8_start(void);

// False if POIREAU_LANGUAGES is 0.
bool v8_set_namer(v8_frame_namer namer);

// Adds the function of a frame that v8_is_frame has accepted, if the addon knows it.
bool v8_add_function(struct runtime_walk *walk, uintptr_t address, const uintptr_t *frame,
                     uintptr_t stack);

// Whether this process has V8, and the address could be in such code. `module` may be NULL.
bool v8_may_own(const struct module *module, uintptr_t address);

// Whether `frame` is that code's own frame pointer. Other code may leave a caller's in the
// register, and to follow that would skip frames. `calls_native`: the frame inside it was not V8's.
bool v8_is_frame(const struct module *module, const uintptr_t *frame, uintptr_t stack,
                 bool calls_native);
