// All that one image keeps about its ledger. A child gets new books, so a call that a signal
// handler's fork has interrupted goes on harmlessly in the old ones.
#pragma once

#include "records.h"

struct books {
    uint64_t image;
    uint64_t inherited_bytes;
    struct store store;
    struct records records;
    _Atomic uint64_t last_id;
    _Atomic uint64_t live_bytes, peak_bytes;
};

// NULL when there was no memory for them. Set before the image's stage is (core/lifecycle.c).
extern HIDDEN struct books *current_books;
