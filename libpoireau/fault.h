// Reports heap corruption in guard mode, and owns the SIGSEGV handler that catches some of it.
#pragma once

#include "block.h"

#include <signal.h>

// These numbers are in the ledger and the fault probe.
enum fault_kind {
    FAULT_USE_AFTER_FREE = 1,
    FAULT_OVERFLOW,
    FAULT_UNDERFLOW,
    FAULT_DOUBLE_FREE,
    FAULT_INVALID_FREE,
};

// Writes the ledger, fires the probe and prints a note. Async-signal-safe. `instruction` is the
// one that faulted, or 0 when free or realloc found the damage.
void fault_report(enum fault_kind kind, const void *address, const struct block *block,
                  uintptr_t instruction);

// Puts our handler in front of whatever handles SIGSEGV now.
void fault_catch(void);

// If `action` is our handler, turns it into the one that the host installed.
void fault_unwrap(struct sigaction *action);
