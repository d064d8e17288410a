// What frames refer to. A stack holds the name of each of its frames for as long as it is stored.
#pragma once

#include "../runtimes/runtimes.h"
#include "records.h"

// The module's or function's record, stored if it is new, and held. NULL when there is no room.
struct record *names_hold_module(struct records *records, const struct module *module);
struct record *names_hold_function(struct records *records, const struct language_frame *frame,
                                   uint64_t key);

// The record that a stored frame names, or NULL. The frame may have been tampered with.
struct record *names_in_frame(struct records *records, uint64_t frame);

static inline uint64_t names_frame(const struct record *name, uint64_t within) {
    return (uint64_t)(name->offset / LEDGER_CELL) << LEDGER_FRAME_BITS |
           within % (UINT64_C(1) << LEDGER_FRAME_BITS);
}
