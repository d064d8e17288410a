// The environment variables, read once before the first draw.
#pragma once

#include "base.h"

#include <limits.h>

struct settings {
    uint64_t period;
    uint64_t seed; // 0: ask the kernel
    bool quiet;
    bool stacks;
    bool divert;
    bool guard;
    bool keep_ledger;
    char ledger_directory[PATH_MAX]; // absolute, or empty
};

extern HIDDEN struct settings settings;

// A bad value gives one warning and leaves the default.
void settings_read(void);

// Says "libpoireau: ignoring NAME: PROBLEM", unless POIREAU_QUIET is set.
void settings_warn(const char *name, const char *problem);

// Where the kernel put argc: the top of the main thread's frames. NULL if libc does not say.
uintptr_t *initial_stack(void);
