// The part of the header that describes collected heaps. Any thread may call these.
#pragma once

#include "../runtimes/agent.h"
#include "format.h"

// NULL if there is no ledger.
struct ledger_heap *heaps_entry(enum collected_heap heap);

// The ledger's file then outlives a clean exit.
void heaps_note_exhaustion(enum collected_heap heap);

// An exit with this status means that the heap was full. 0: none does.
void heaps_set_exhaustion_status(enum collected_heap heap, int status);
void heaps_note_exit(int status);
