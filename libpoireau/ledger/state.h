// All that one image keeps about its ledger. A child gets a new state. If a signal handler forked,
// the call that it interrupted finishes harmlessly in the old one.
#pragma once

#include "records.h"

struct ledger_state {
    uint64_t image;
    uint64_t inherited_bytes;
    struct store store;
    struct records records;
    _Atomic uint64_t last_id;
    _Atomic uint64_t live_bytes, peak_bytes;
};

// NULL when there was no memory for it. Set before the image's stage is (core/lifecycle.c).
extern HIDDEN struct ledger_state *ledger_state;
