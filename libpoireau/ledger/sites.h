// Stores each distinct stack in the ledger once, and makes room by dropping those that are idle.
#pragma once

#include "../heap/block.h"
#include "../runtimes/runtime.h"
#include "records.h"

#include <ucontext.h>

// The record of the calling thread's stack, of the interrupted one or of the given one, held. With
// stacks turned off or no room left it is the stack of no frames, and failing that NULL. Only a
// birth gets language frames: a free or a fault can come while an interpreter is taking its own
// apart.
struct record *sites_capture(struct records *records, enum block_kind kind, bool is_birth,
                             const ucontext_t *interrupted, const struct given_stack *given);
