// Who this process is, and whether this thread is inside the library.
#pragma once

#include "base.h"

// An image is a process from one fork or exec to the next. The thread that begins one writes these
// before any other may sample (core/lifecycle.c); only `sandboxed` changes afterwards.
struct process {
    uint64_t image;   // random, so unique across pid namespaces
    uint64_t started; // when this image began
    uint32_t id;
    atomic_bool sandboxed; // a seccomp filter may punish calls that malloc would not make
};

extern HIDDEN struct process process;

// Gives the process a new image. Returns a random number.
uint64_t process_begin_image(uint64_t entropy);

static inline bool process_is_sandboxed(void) { return LOAD(&process.sandboxed, RELAXED); }

// The id of the process that is running this, right after fork too.
uint32_t process_present_id(void);

// Set by vfork, and cleared by its child as that leaves.
extern HIDDEN THREAD_LOCAL bool process_vforked;

// False in the child of vfork, which shares our memory and nothing else.
bool process_is_self(void);

// Above zero while this thread is working on a sample. Nested allocations are then not sampled.
extern HIDDEN THREAD_LOCAL unsigned reentry_depth;

static inline void reentry_leave(const unsigned *unused) { reentry_depth--; }

#define SCOPED_REENTRY_GUARD \
    __attribute__((cleanup(reentry_leave), unused)) const unsigned reentry_guard = reentry_depth++
