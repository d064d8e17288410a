// The past of one stack's estimated live bytes, from a tenth of a second to three months, and how
// long its freed blocks had lived. Levels change only at events, so it needs no timer.
//
// One thread at a time may write a level, and any may count a death. A history lies in a file that
// others can write, so no index or loop bound is taken from it unchecked.
//
// A reader takes no lock. `closing` moves before any cell does, and `updated` after, so the cells
// that are within reach of `closing` and were complete by `updated` are whole in any copy.
#pragma once

#include "../base/base.h"

// A stack gets a history once it has had live bytes for this long without a break.
#define HISTORY_WORTH_NANOSECONDS (UINT64_C(1) << 28)

enum {
    HISTORY_TICK_SHIFT = 27, // a cell of tier t spans 2^27 * 4^t nanoseconds
    HISTORY_TIERS = 12,
    HISTORY_CELLS = 16,
    HISTORY_LIFETIMES = 46,
    HISTORY_FREED_UNIT = 64,
};

// A code with m bits of mantissa is a small float: with e = code >> m, it stands for the code
// itself if e is 0, and otherwise for (2^m + mantissa) << (e - 1).
struct history_cell {
    uint16_t mean; // over time; a code with 11 bits of mantissa
    uint8_t low;   // in 255ths of the mean
    uint8_t high;  // above the mean, in units of 256 bytes; a code with 3 bits of mantissa
};

// Times are nanoseconds of CLOCK_MONOTONIC.
struct history {
    _Atomic uint64_t updated;
    uint64_t level;
    uint64_t area, low, high; // of the tick that holds `updated`; area is in bytes times 128 ns
    // Freed bytes, in units, by lifetime. Class 0 is under 2^28 ns; then two for each doubling.
    _Atomic uint32_t freed[HISTORY_LIFETIMES];
    // The n-th complete cell of a tier since the clock's zero is at n % HISTORY_CELLS.
    struct history_cell cells[HISTORY_TIERS][HISTORY_CELLS];
    _Atomic uint64_t closing;
};

_Static_assert(sizeof(struct history) == 1000, "the ledger's format has room for this much");

// For a zeroed history: the stack held nothing before `since`, and has held `level` from then on.
void history_begin(struct history *history, uint64_t since, uint64_t level);
// The level has become `level`. A `now` that is before the last one counts as the last one.
void history_record(struct history *history, uint64_t now, uint64_t level);
// A sample of this weight was freed or resized, `lifetime` nanoseconds after its birth.
void history_count_death(struct history *history, uint64_t lifetime, uint64_t weight);
