// What is known of a stack's samples beyond the table: running totals, the peak, and the history.
// The caller holds the stack's record. Readers take the totals as they find them, so none orders.
#pragma once

#include "../heap/block.h"
#include "records.h"

void totals_add(struct records *records, struct record *site, const struct sample *sample);
void totals_remove(struct records *records, struct record *site, const struct sample *sample,
                   uint64_t now);

// Follows each of those. A resize at one stack is a single change, so that its history has no dip.
void totals_change_level(struct records *records, struct record *site, const struct sample *born,
                         const struct sample *freed, uint64_t now);

// Whether a stack with nothing live held something at the peak.
bool totals_in_peak(const struct records *records, const struct record *site);

// For a stack that belongs to the caller: adds its totals to `merged`, and frees its history.
void totals_merge_evicted(struct records *records, struct record *site, struct record *merged);
