// Writes the ledger: live samples, totals by stack, and a ring of recent events. Others can write
// to its file, so nothing that is read back decides ownership, a size or an address.
#pragma once

#include "../heap/guard.h"
#include "../runtimes/runtime.h"
#include "format.h"

#include <ucontext.h>

// For the thread that begins an image, at start-up or in a child. A child's file is made at once,
// before it can lose the right to. `flags` are of enum ledger_flag.
void ledger_begin(uint32_t flags);

// These flags pass on to children.
void ledger_set_flag(enum ledger_flag flag, bool value);

// A clean end. Removes the file unless it holds a fault, a heap was full or POIREAU_LEDGER_KEEP is
// set.
void ledger_close(void);

// Round an exec, or a fork whose parent exits inside libc.
void ledger_before_replacement(void);
void ledger_replacement_failed(void);
void ledger_replaced(uint32_t process_id);

// The period that the analyzer asks for, or 0; and the one in force, for it to see.
uint64_t ledger_requested_period(void);
void ledger_show_period(uint64_t period, bool is_auto);
void ledger_show_detached(bool is_detached);

void ledger_show_anonymous_at_start(uint64_t bytes);

// The estimated heap of this image.
uint64_t ledger_live_bytes(void);

bool ledger_is_file(void);

// The time, thread and stack of the call in progress. It holds the stack until it is released.
struct capture {
    struct ledger_state *state; // NULL: there is no ledger
    struct record *site;
    struct moment moment;
    unsigned period_class; // that its time is charged to
};

struct capture ledger_capture(enum block_kind kind, bool is_birth);
// The same for a sample of a collected heap, whose runtime has told its stack and time.
struct capture ledger_capture_given(enum block_kind kind, const struct given_stack *stack,
                                    uint64_t time);
void ledger_release(struct capture *capture);

// Records what one call did: it ended a sample of this image, began one, or both. The new sample
// takes over the capture's reference, and gets its id and image even when the ledger is full.
void ledger_record(struct sample *ended, enum ledger_event_kind how, struct sample *begun,
                   struct capture *capture);

// For mappings and threads. The first enters part of a live sample as a sample of its own, with the
// same stack and birth. The second ends one, and takes no stack.
void ledger_add_piece(const struct sample *whole, struct sample *piece);
void ledger_end_sample(struct sample *sample);

// A sample of a collected heap has survived a full collection, and from now on counts in its
// history.
void ledger_settle(struct sample *sample);

// Both count what was lost: a whole sample, or a change to one.
void ledger_decline(void);
void ledger_count_dropped_update(void);

// Marks the stack of a sample that is about to be ended, long after its block was freed.
void ledger_note_missed_free(const struct sample *sample);

// `interrupted` is NULL when free or realloc found the damage.
void ledger_fault(struct damage damage, const ucontext_t *interrupted);
