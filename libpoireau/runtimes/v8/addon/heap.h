// Samples of one isolate's heap. V8 lists those that are live, so to compare one reading with the
// last gives the births and deaths. All this is for the isolate's own thread.
#pragma once

#include "sampler.h"

// The samples up to `last_id` had been taken by `time`, with `period`.
struct mark {
    uint64_t last_id, time, period;
};

struct tracked {
    uint64_t id;
    struct heap_sample *sample;
    bool is_live;
};

enum { MOST_MARKS = 1024 };

struct heap {
    void *environment; // Node-API's
    struct sampler sampler;
    struct tracked *tracked; // in the order of their ids
    size_t tracked_count;
    struct mark marks[MOST_MARKS]; // the first is the last reading's
    size_t mark_count;
    uint64_t period; // 0 while detached
    int64_t limit;
    uint64_t read_at, reading_cost, settled_at, settled_bytes;
    atomic_bool is_asked_to_collect; // any thread may set it
};

enum heap_status heap_start(struct heap *heap, void *environment, void *isolate);

// The main thread's samples stay in the ledger, for a report on the ended process.
void heap_stop(struct heap *heap, bool keeps_samples);
