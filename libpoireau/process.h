// The life of the process: start-up, fork and exit.
#pragma once

#include "base.h"

struct process {
    uint64_t image;   // new after each fork and exec, and unique across pid namespaces
    uint64_t started; // when this image began
    uint32_t id;
    atomic_bool sandboxed; // a seccomp filter may punish calls that malloc would not make
};

extern HIDDEN struct process process;

// Above zero while this thread is working on a sample. Nested allocations are then not sampled.
extern HIDDEN THREAD_LOCAL unsigned process_depth;

// Starts the library on first use, and notices a fork that ran no handlers. False means that
// nothing may be sampled yet; the next allocator is known unless next_resolve says otherwise.
bool process_ready(void);

uint64_t process_thread_seed(void);

// The image is about to exit with `status` or be replaced. Safe in the child of vfork.
void process_leaving(int status);
