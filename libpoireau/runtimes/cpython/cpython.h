// Python frames, from CPython 3.9 to 3.15. A thread reads only its own, so it needs no GIL.
#pragma once

#include "../../stacks/modules.h"
#include "../runtime.h"

enum cpython_status {
    CPYTHON_ABSENT,
    CPYTHON_BEING_FOUND,
    CPYTHON_UNKNOWN, // a version or a build whose layout is not known
    CPYTHON_AT_START,
    CPYTHON_LOADED_LATER,
};

// Looks among the objects loaded at start-up. NULL if none of them can give frames.
const struct runtime *cpython_start(void);

enum cpython_status cpython_status(void);

// As runtimes_begin_in. The first interpreter that is met is the only one that gives frames.
const struct runtime *cpython_begin_in(struct runtime_walk *walk, const struct module *module);

// Shutdown frees the states of daemon threads that still run. In guard mode, true means that one
// of them may yet read a block that is being freed, which must therefore stay readable.
bool cpython_may_read_freed(void);
