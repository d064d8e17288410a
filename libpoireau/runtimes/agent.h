// What libpoireau.so offers to an agent: a separate object of ours that a runtime loads.
//
// An agent can feed a collected heap into the ledger. Such a heap's objects move, so a sample has
// no address, and garbage stays in it until a full collection. So a sample counts towards its
// stack's history only once it is settled: once it has survived a full collection.
#pragma once

#include "runtime.h"

enum { AGENT_INTERFACE = 1 };

// These numbers are in the ledger. The heaps' follow those of enum block_kind.
enum collected_heap { HEAP_JAVA = 3, HEAP_JAVASCRIPT, HEAPS_END };
enum heap_status { HEAP_ABSENT, HEAP_SAMPLED, HEAP_TURNED_OFF, HEAP_TAKEN, HEAP_UNSUPPORTED };

// A request whose low half is 0 is for a full collection. Otherwise it is for the samples' holders,
// and that half is the longest pause in milliseconds. The high half tells one from the next.

// Times are nanoseconds of CLOCK_MONOTONIC.
struct heap_birth {
    struct given_stack stack;
    uint64_t size, period, time;
};

struct heap_sample;

// Any thread may call these, between begin_own_work and end_own_work. A sample belongs to one
// thread at a time.
struct agent_interface {
    bool (*add_runtime)(const struct runtime *); // as poireau_add_runtime
    bool (*name_v8_frames)(v8_frame_namer);      // false if POIREAU_LANGUAGES is 0
    // Between these two, which nest, nothing that the thread allocates is sampled. An agent
    // brackets all its work, so that neither its memory nor what it makes the runtime allocate is
    // blamed on the line that it interrupted.
    void (*begin_own_work)(void);
    void (*end_own_work)(void);
    void (*count_own_bytes)(enum collected_heap, int64_t change);

    void (*show_status)(enum collected_heap, enum heap_status);
    void (*add_to_limit)(enum collected_heap, int64_t change); // as a part of it begins or ends
    // Charges the time that sampling took to `auto`. Returns the period to use from now on, or 0
    // while the library is detached.
    uint64_t (*review_period)(enum collected_heap, uint64_t nanoseconds);

    struct heap_sample *(*begin_sample)(enum collected_heap, const struct heap_birth *); // or NULL
    uint64_t (*sample_id)(const struct heap_sample *);
    // After a full collection: settle the survivors, end the dead, and then count it.
    void (*settle_sample)(struct heap_sample *);
    void (*end_sample)(struct heap_sample *);
    void (*count_collection)(enum collected_heap, uint64_t began);
    // The heap is full. The ledger's file will outlive a clean exit.
    void (*note_exhaustion)(enum collected_heap);
    void (*set_exhaustion_status)(enum collected_heap, int); // an exit that says so, or 0

    // The analyzer's request, or 0 if the last has been answered. The text must last until the
    // next answer.
    uint64_t (*request)(enum collected_heap);
    void (*answer)(enum collected_heap, uint64_t request, const char *text, uint64_t length);
};

// NULL if the interface differs, or the library is not running.
const struct agent_interface *poireau_agent_interface(unsigned interface);
