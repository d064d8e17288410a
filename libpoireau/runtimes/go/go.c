#include "go.h"

#include "../../base/libc.h"
#include "../../base/system.h"

// The beginning of runtime.g, which is never freed.
struct goroutine {
    uintptr_t bottom, top;
    uintptr_t unused[7];
    const struct goroutine *self;
};

// What runtime.asmcgocall leaves on the thread's stack.
struct call {
    uintptr_t depth; // of the goroutine's stack
    const struct goroutine *goroutine;
};

struct frame {
    uintptr_t caller, return_address;
};

enum { LARGEST_STACK = 1 << 30, NEAREST_FRAME = 256 };

static bool can_read(uintptr_t address, size_t size) {
    uintptr_t last = address + size - 1;
    return address % sizeof address == 0 && system_can_read(address) &&
           (last / page_size == address / page_size || system_can_read(last));
}

// A goroutine's stack is not moved while it is in C, unless that calls back into Go. Then the saved
// frame pointer is stale, and no longer lies at the saved depth.
bool go_begin(struct go_walk *walk, uintptr_t stack, uintptr_t frame) {
#ifdef __x86_64__
    if (!can_read(stack, sizeof(struct call)))
        return false;
    struct call call = *(const struct call *)stack;
    if (call.depth > LARGEST_STACK || !can_read((uintptr_t)call.goroutine, sizeof *call.goroutine))
        return false;
    uintptr_t bottom = call.goroutine->bottom, top = call.goroutine->top;
    *walk = (struct go_walk){frame, top};
    return call.goroutine->self == call.goroutine && top - bottom <= LARGEST_STACK &&
           call.depth <= top - bottom && frame - (top - call.depth) < NEAREST_FRAME;
#else
    (void)walk, (void)stack, (void)frame, (void)can_read;
    return false;
#endif
}

uintptr_t go_next(struct go_walk *walk, const struct module *module) {
    uintptr_t at = walk->frame;
    if (!at || at + sizeof(struct frame) > walk->top || !can_read(at, sizeof(struct frame)))
        return 0;
    struct frame frame = *(const struct frame *)at;
    walk->frame = frame.caller > at && frame.caller < walk->top ? frame.caller : 0;
    bool is_code = frame.return_address - module->start < module->end - module->start;
    return is_code ? frame.return_address : 0;
}
