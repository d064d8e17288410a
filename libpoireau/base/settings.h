// The environment variables, written once at start-up and only read afterwards.
#pragma once

#include "base.h"

#include <limits.h>

#define LARGEST_PERIOD (UINT64_C(1) << 40)
#define PERIOD_AUTO UINT64_MAX
#define PERIOD_DETACHED (UINT64_MAX - 1) // no samples at all; only the analyzer asks for it

enum { LARGEST_LEDGER_LIMIT = 256 };

struct settings {
    uint64_t period;     // at the start; sampling/period.h has the present one
    uint64_t seed;       // 0: ask the kernel
    size_t ledger_limit; // 0: none
    bool quiet;
    bool stacks;
    bool languages;
    bool python_objects;
    bool python_uses_malloc; // for all its objects
    bool divert;
    bool guard;
    bool keep_ledger;
    bool mappings;                   // and threads
    char ledger_directory[PATH_MAX]; // absolute, or empty
};

extern HIDDEN struct settings settings;

// A bad value gives one warning and leaves the default.
void settings_read(void);

// Says "libpoireau: ignoring NAME: PROBLEM", unless POIREAU_QUIET is set.
void settings_warn(const char *name, const char *problem);
