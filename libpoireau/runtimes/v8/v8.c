#include "v8.h"

#include "../../base/settings.h"
#include "../../base/symbols.h"
#include "../../stacks/cfi.h"

enum { HEAP_OBJECT_TAG = 1, LARGEST_FRAME_TYPE = 127, BYTECODE_WORD = -4 };

// What lies between the stack pointer that a frame records and the real one: on arm64, a copy of
// the return address.
#ifdef __aarch64__
enum { BELOW_RECORDED_STACK = 8 };
#else
enum { BELOW_RECORDED_STACK = 0 };
#endif

static uintptr_t engine; // an address in the module that has V8, or 0
static _Atomic v8_frame_namer namer;

void v8_start(void) {
#if defined(__x86_64__) || defined(__aarch64__)
    static const char get_version[] = "_ZN2v82V810GetVersionEv";
    if (settings.languages)
        engine = (uintptr_t)symbols_from(symbols_first_object(), get_version).address;
#endif
}

bool v8_set_namer(v8_frame_namer new) {
    STORE(&namer, new, RELEASE);
    return settings.languages;
}

bool v8_add_function(struct runtime_walk *walk, uintptr_t address, const uintptr_t *frame,
                     uintptr_t stack) {
    v8_frame_namer add = LOAD(&namer, ACQUIRE); // pairs with v8_set_namer
    return add && (frame[-1] & HEAP_OBJECT_TAG) &&
           add(walk, address, (uintptr_t)&frame[BYTECODE_WORD] >= stack ? frame[BYTECODE_WORD] : 0);
}

bool v8_may_own(const struct module *module, uintptr_t address) {
    if (!engine || !module)
        return engine;
    return engine >= module->start && engine < module->end &&
           !cfi_find(module->frame_index, address).fde;
}

// Below the frame pointer, a JavaScript function has its context and itself. Any other frame has
// its type, and the kind that leaves for native code then has its stack pointer.
bool v8_is_frame(const struct module *module, const uintptr_t *frame, uintptr_t stack,
                 bool calls_native) {
    if (frame[-1] & HEAP_OBJECT_TAG) // only optimised code calls native code directly
        return (frame[-2] & HEAP_OBJECT_TAG) && !(calls_native && module);
    return frame[-1] && frame[-1] <= LARGEST_FRAME_TYPE &&
           (!calls_native || frame[-2] == stack + BELOW_RECORDED_STACK);
}
