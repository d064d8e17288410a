// Keeps the books: a table of live samples, totals by stack, and a ring of recent events. The
// library only writes them; nothing that it reads back decides ownership, a size or an address.
#pragma once

#include "block.h"
#include "ledger_format.h"

// Opens the first image's ledger at once, before the host can chroot or drop privileges. A forked
// child opens its own at its first sample.
void ledger_start(void);
void ledger_forget(void);

// A clean end. Removes the file unless it holds a fault or POIREAU_LEDGER_KEEP is set.
void ledger_close(void);

// The time, thread and stack of the call in progress.
struct moment ledger_now(void);

// Gives the block's sample its id, which it gets even when the ledger is full.
void ledger_add(struct block *block);
void ledger_remove(struct block *block, enum ledger_event_kind kind, struct moment now);
void ledger_decline(void);
void ledger_fault(unsigned kind, const void *address, const struct block *block,
                  uintptr_t instruction);
