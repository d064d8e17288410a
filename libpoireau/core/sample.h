// The life of a sample: the draw, its birth, a resize and its death. Nothing here calls the host's
// allocator. A sample for which there is no room is counted as declined.
#pragma once

#include "../base/process.h"
#include "../ledger/ledger.h"
#include "../sampling/sampler.h"
#include "lifecycle.h"

// Obeys the analyzer and `auto`. Returns the period, or 0 while detached.
uint64_t sample_review_period(void);

// For a call whose countdown has expired: whether to sample it.
struct draw sample_draw(size_t size);

// Brackets the work on one call. It holds the caller's stack, and charges the time taken to `auto`.
void sample_end_call(struct capture *call);
#define SCOPED_CAPTURE(name, value) \
    SCOPED_REENTRY_GUARD; \
    __attribute__((cleanup(sample_end_call))) struct capture name = value
#define SCOPED_CALL(name, kind) SCOPED_CAPTURE(name, ledger_capture(kind, true))

// A resize goes ahead even while another thread is replacing a new child's ledger, but without it.
#define SCOPED_RESIZE(name, is_birth) \
    const bool has_ledger = lifecycle_ready(); \
    SCOPED_CAPTURE(name, has_ledger ? ledger_capture(BLOCK_MALLOC, is_birth) : (struct capture){0})

// Both return a registered block, or NULL. The first leaves the memory where it is. The second
// finds it a place in the tracked heap or between guards, and mostly refuses large sizes.
struct block *sample_track(void *address);
struct block *sample_divert(size_t size, size_t alignment, bool zeroed);

// How many bytes of a diverted block the host may use.
size_t sample_usable_size(const struct block *block);

struct birth {
    struct block *block; // NULL: declined
    size_t size;
    struct draw draw;
    size_t count, each; // for calloc, else 0
};

void record_birth(const struct birth *birth, struct capture *call);

// For a block that has been taken from the table. Releases it.
void record_death(struct block *block);

// A block has become another, which may be at the same address.
struct resize {
    struct block *from; // taken from the table, and released here; NULL if it was no sample
    const void *old_address, *address;
    size_t old_size;
    struct birth birth; // its draw has no weight if the new block is no sample
};

void record_resize(const struct resize *resize, struct capture *call);
