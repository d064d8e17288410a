// What the converter sends to the player: calls that name slots in place of addresses.
//
// The calls come in rounds. Within one, each lane (a thread) runs its calls side by side with the
// others, and waits only for a block that another lane has yet to allocate. No slot is filled twice
// in a round, so that wait cannot take the wrong block.
#pragma once

#include "../format.h"

enum { ROUND_STEPS = 8192, MOST_LANES = 4096 };

struct step {
    uint32_t from, to; // slots; 0 for none
    uint64_t size : 48;
    uint64_t alignment_log : 8;
    uint64_t kind : 8;
};

struct share {
    uint16_t lane;
    uint16_t is_last; // the lane's thread then ends
    uint32_t steps;
};

// Followed by its shares, then by their steps.
struct round {
    uint32_t shares, steps;
    uint64_t live_bytes; // afterwards
    uint64_t progress;   // thousandths of the trace
};

// Writes the rounds, if `output` is a descriptor, or else a summary to standard output.
void convert(const char *path, int output);

// Plays the rounds on standard input, and writes its measurements to standard output.
void play(size_t slots);
