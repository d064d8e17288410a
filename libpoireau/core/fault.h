// Reports heap corruption in guard mode.
#pragma once

#include "../heap/guard.h"

#include <ucontext.h>

// If there is damage: writes the ledger, fires the probe and prints a note. Async-signal-safe.
// `interrupted` is the access that faulted, or NULL when free or realloc found the damage.
void fault_report(struct damage damage, const ucontext_t *interrupted);

// If there is damage: reports it and aborts, as glibc does when it finds its heap damaged.
void fault_abort_on(struct damage damage);
