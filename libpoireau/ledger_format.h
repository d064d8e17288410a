// The ledger's layout, version 1. docs/formats.md describes it, and stored ledgers rely on it.
//
// Guarantees to a reader, who takes no lock and may copy the bytes in any order:
// - A record whose `check` is right is one that a writer wrote whole. A writer that is preempted or
//   killed spoils only the record that it was writing.
// - Records start on cell boundaries and are found by their tags, so a gap hides nothing after it.
// - A stack and its modules are complete before anything refers to them, and never change.
// - The table is updated before the event is numbered. So whoever reads `events`, then the table,
//   then the events from that number on, misses nothing.
#pragma once

#include "base.h"

#define LEDGER_MAGIC "poireau ledger\n"

enum {
    LEDGER_VERSION = 1,
    LEDGER_CELL = 64,
    LEDGER_RING_OFFSET = 4096,
    LEDGER_RING_EVENTS = 4096,
    // A ledger's address is this far past a multiple of 1 GiB, which is how a reader finds it.
    LEDGER_ADDRESS_MARK = 0x1ed0000,
};

// The high half of a record's first word. No frame or counter looks like one.
#define LEDGER_TAG(kind) ((UINT64_C(0xffff7000) + (kind)) << 32)
enum ledger_record { LEDGER_SAMPLE = 1, LEDGER_STACK, LEDGER_MODULE, LEDGER_TALLY, LEDGER_FAULT };

enum ledger_flag {
    LEDGER_ENDED = 1, // by exit or exec
    LEDGER_NO_STACKS = 2,
    LEDGER_UNDIVERTED = 4,
    LEDGER_GUARDED = 8,
};

// Times are nanoseconds of CLOCK_MONOTONIC, and offsets count from the header.
struct ledger_header {
    char magic[16];
    uint32_t version;
    _Atomic uint32_t flags;
    uint32_t process;    // as the process sees itself
    uint32_t file_error; // why POIREAU_LEDGER_DIR could not be used
    uint64_t image;
    uint64_t period;
    uint64_t started;
    uint64_t started_wall;       // the same instant by CLOCK_REALTIME
    _Atomic uint64_t length;     // bytes that may hold records
    _Atomic uint64_t events;     // how many there have been; the ring has the latest
    _Atomic uint64_t declined;   // samples that went to the next allocator for lack of room
    _Atomic uint64_t unrecorded; // samples that fired probes but found no room here
    _Atomic uint64_t peaks;      // how often the estimated heap has reached a new high
    _Atomic uint64_t peak_time;
    _Atomic uint64_t faults;
    _Atomic uint64_t ended;
    char name[64];
};

struct ledger_moment {
    uint64_t time;
    uint64_t place; // thread << 32 | the stack's offset
};

struct ledger_sample {
    uint64_t tag; // 0 while the cell is free
    uint64_t id, address, size, period;
    struct ledger_moment born;
    uint64_t check;
};

enum ledger_event_kind { LEDGER_ALLOCATE = 1, LEDGER_FREE, LEDGER_REALLOC };

struct ledger_event {
    uint64_t kind;
    uint64_t number, id, address, size;
    struct ledger_moment born, freed;
    uint64_t check;
};

enum { LEDGER_STACK_CUT = 1 << 16 };

struct ledger_stack {
    _Atomic uint64_t tag; // | LEDGER_STACK_CUT | depth
    uint64_t frames[];    // innermost first: module id << 48 | return address - load address
};

struct ledger_module {
    _Atomic uint64_t tag; // | id
    uint64_t load_address;
    uint64_t span; // from its first segment's start to its last one's end
    uint32_t build_id_length, path_length;
    uint8_t build_id[32];
    char path[];
};

// Running totals for one stack and size class, which stay right however far the ring overruns.
struct ledger_tally {
    _Atomic uint64_t tag; // | the stack's offset
    _Atomic uint64_t allocated, allocated_bytes;
    _Atomic uint64_t freed, freed_bytes, lifetime_microseconds;
    // What was live at peak number `peak`. If there was a later one, nothing has changed since it.
    _Atomic uint64_t peak, at_peak, at_peak_bytes;
};

struct ledger_fault {
    uint64_t tag; // | enum fault_kind
    uint64_t address, block, size;
    uint64_t trapped; // 1: caught in the act; 0: found by free or realloc
    struct ledger_moment born, freed, accessed;
    uint64_t check;
};

#define LEDGER_RECORDS_OFFSET \
    (LEDGER_RING_OFFSET + LEDGER_RING_EVENTS * sizeof(struct ledger_event))

_Static_assert(sizeof(struct ledger_sample) == LEDGER_CELL, "a sample is one cell");
_Static_assert(LEDGER_RECORDS_OFFSET % LEDGER_CELL == 0, "records start on a cell");
