// The ledger's layout, version 2. docs/formats.md describes it, and stored ledgers rely on it.
//
// Guarantees to a reader, who takes no lock and may copy the bytes in any order:
// - A record whose check is right is one that a writer wrote whole. A writer that is preempted or
//   killed spoils only the record that it was writing.
// - Records start on cell boundaries and are found by their tags, so a gap hides nothing after it.
// - A stack and its modules are complete before anything refers to them, and stay while a live
//   sample does. Afterwards their cells may be reused, under a new generation.
// - The table is updated before the event is numbered. So whoever reads `events`, then the table,
//   then the events from that number on, misses nothing. Only malloc's blocks have events.
#pragma once

#include "../base/base.h"
#include "history.h"

#define LEDGER_MAGIC "poireau ledger\n"

enum {
    LEDGER_VERSION = 2,
    LEDGER_CELL = 64,
    LEDGER_RING_OFFSET = 4096,
    LEDGER_RING_EVENTS = 4096,
    // A ledger's address is this far past a multiple of 1 GiB, which is how a reader finds it.
    LEDGER_ADDRESS_MARK = 0x1ed0000,
};

// The high half of a record's first word. No frame looks like one.
#define LEDGER_TAG(kind) ((UINT64_C(0xffff7000) + (kind)) << 32)
enum ledger_record {
    LEDGER_SAMPLE = 1,
    LEDGER_STACK,
    LEDGER_MODULE,
    LEDGER_HISTORY,
    LEDGER_FAULT,
    LEDGER_FUNCTION,
};

enum ledger_flag {
    LEDGER_ENDED = 1, // by exit or exec
    LEDGER_NO_STACKS = 2,
    LEDGER_UNDIVERTED = 4, // small samples too stay in the next allocator
    LEDGER_GUARDED = 8,
    LEDGER_REPLACED = 16, // the end was an exec
    LEDGER_AUTO_PERIOD = 32,
    LEDGER_LATE = 64,      // sampling began after the process had started
    LEDGER_BYPASSED = 128, // malloc is defined ahead of the library, and no call has come through
    LEDGER_DETACHED = 256,
    LEDGER_HAS_GAP = 512,                   // it has been detached at some time
    LEDGER_PYTHON_UNKNOWN = 1 << 12,        // there is a CPython, whose frames cannot be read
    LEDGER_PYTHON_OBJECTS_UNSEEN = 1 << 13, // POIREAU_PYTHON_OBJECTS would show more
    LEDGER_PYTHON_LOADED_LATER = 1 << 14,   // too late for that
};

// For `requested_period`, beside 0 for no request and a number of bytes.
#define LEDGER_REQUEST_AUTO UINT64_MAX
#define LEDGER_REQUEST_DETACH UINT64_C(0xfffffffffffffffe)

// Times are nanoseconds of CLOCK_MONOTONIC, and offsets count from the header.
struct ledger_header {
    char magic[16];
    uint32_t version;
    _Atomic uint32_t flags;
    uint32_t process;    // as the process sees itself
    uint32_t file_error; // why POIREAU_LEDGER_DIR could not be used
    uint64_t image;
    _Atomic uint64_t period; // for the gaps that are drawn now; see also ledger_periods
    uint64_t started;
    uint64_t started_wall;       // the same instant by CLOCK_REALTIME
    _Atomic uint64_t length;     // bytes that may hold records
    _Atomic uint64_t events;     // how many there have been; the ring has the latest
    _Atomic uint64_t declined;   // samples that could not be tracked, for lack of memory
    _Atomic uint64_t unrecorded; // samples that fired probes but found no room here
    _Atomic uint64_t peaks;      // how often the estimated heap has reached a new high
    _Atomic uint64_t peak_time;
    _Atomic uint64_t faults;
    _Atomic uint64_t ended;
    char name[64];
    uint64_t parent_image;                  // the image that forked this one, or 0
    uint64_t inherited_bytes;               // the estimated heap that came with the fork
    _Atomic uint64_t children_without_file; // written by those children
    // The analyzer writes this. Each thread looks at it at every sample, and at least
    // once for each MiB that it allocates. It is clamped, and never affects ownership.
    _Atomic uint64_t requested_period;
    _Atomic uint64_t anonymous_at_start; // resident bytes, if sampling began late; 0: unknown
    // Changes to a history, a mapping or a thread that could not be made without waiting.
    _Atomic uint64_t dropped_updates;
};

enum { LEDGER_PERIODS_OFFSET = 3072, LEDGER_PERIOD_CLASSES = 3, LEDGER_PERIOD_POWERS = 41 };

// For blocks of under 4 KiB, of under 64 KiB, and larger. All zero if the writer keeps none.
struct ledger_periods {
    _Atomic uint64_t now[LEDGER_PERIOD_CLASSES];
    // When a period of up to 2^n bytes, and over half that, was last replaced; 0: never.
    _Atomic uint64_t ended[LEDGER_PERIOD_CLASSES][LEDGER_PERIOD_POWERS];
};

_Static_assert(LEDGER_PERIODS_OFFSET + sizeof(struct ledger_periods) <= LEDGER_RING_OFFSET,
               "they lie in the header's page");

// One for each kind of sample, from this offset on. Only those of collected heaps are used.
enum { LEDGER_HEAPS_OFFSET = 1024, LEDGER_MOST_HEAPS = 16 };

struct ledger_heap {
    _Atomic uint64_t status; // enum heap_status
    _Atomic uint64_t since;  // when sampling began
    _Atomic uint64_t period;
    _Atomic uint64_t collections; // full ones
    _Atomic uint64_t settled;     // when the last of those began
    _Atomic uint64_t exhausted;   // when it was last full, or 0
    _Atomic uint64_t own_bytes;   // what its agent holds from malloc
    // The analyzer writes a new number here to ask for a full collection. The agent then writes the
    // address and length of any text that it has to give, and last the same number.
    _Atomic uint64_t request;
    _Atomic uint64_t answer, answer_length, answered;
    _Atomic uint64_t limit; // at which its runtime gives up, summed over its parts; 0 if unknown
    uint64_t unused[4];
};

// A collected heap's sample has this in place of an address once it has survived a full collection,
// and 0 before.
enum { LEDGER_SETTLED = 1 };

// A place is thread << 42 | generation << 24 | cell. The last two name a stack; 0 is none.
enum { LEDGER_CELL_BITS = 24, LEDGER_GENERATION_BITS = 18 };

struct ledger_moment {
    uint64_t time, place;
};

enum { LEDGER_KIND_SHIFT = 56 };

struct ledger_block {
    uint64_t id, address, size;
    uint64_t weight; // the bytes that it stands for
    uint64_t period; // that it was drawn with | enum block_kind << LEDGER_KIND_SHIFT
    struct ledger_moment born;
};

// Samples, events and faults have a check in the low half of their tag. It is the two halves of a
// sum, joined by exclusive or: that of their other words, with the address multiplied by GOLDEN.
struct ledger_sample {
    uint64_t tag; // 0 while the cell is free
    struct ledger_block block;
};

enum ledger_event_kind { LEDGER_ALLOCATE = 1, LEDGER_FREE, LEDGER_REALLOC };

struct ledger_event {
    uint64_t tag; // its high half is an enum ledger_event_kind
    struct ledger_block block;
    struct ledger_moment freed;
    uint64_t number;
};

struct ledger_fault {
    uint64_t tag;
    uint64_t kind; // enum fault_kind
    uint64_t address, block, size;
    uint64_t trapped; // 1: caught in the act; 0: found by free or realloc
    struct ledger_moment born, freed, accessed;
};

enum { LEDGER_OBJECT_FRACTION_BITS = 16 };

// Sums over samples of 1, size, weight, weight / size, and weight * (weight - size).
struct ledger_totals {
    _Atomic uint64_t samples, sampled_bytes, bytes, objects;
    _Atomic uint64_t variance_low, variance_high;
};

enum {
    LEDGER_STACK_CUT = 1 << 16,
    LEDGER_STACK_MISSED_FREE = 1 << 17, // one of its samples was freed behind the library's back
    LEDGER_STACK_KIND_SHIFT = 20,
};

// A frame is the cell of a module << 40 | the return address less its load address; or the cell of
// a function << 40 | the line. One below 2^52, which no cell can give, is an address in no module;
// 1 says that from there on only language frames were kept.
enum { LEDGER_FRAME_BITS = 40 };

// The totals of evicted stacks are added to a stack of no frames.
struct ledger_stack {
    _Atomic uint64_t tag; // | enum block_kind << LEDGER_STACK_KIND_SHIFT | its flags | depth
    uint64_t generation;
    // The sum of the generation, the frames, and for each frame the generation of what it names.
    uint64_t check;
    _Atomic uint64_t history; // an offset, or 0
    // These stay right however far the ring overruns.
    struct ledger_totals allocated, freed;
    _Atomic uint64_t lifetime_microseconds;
    // What was live at peak number `peak`. If there was a later one, nothing has changed since it.
    _Atomic uint64_t peak;
    struct ledger_totals at_peak;
    uint64_t frames[]; // innermost first
};

// What a frame can name starts with this.
struct ledger_name {
    _Atomic uint64_t tag; // | a number for the library's own use
    uint64_t generation;
};

struct ledger_module {
    struct ledger_name name;
    uint64_t load_address;
    uint32_t build_id_length, path_length;
    uint8_t build_id[32];
    char path[];
};

// A function of a language runtime.
struct ledger_function {
    struct ledger_name name;
    uint32_t language;
    uint16_t name_length, file_length;
    char text[]; // the name, then the file, in UTF-8
};

struct ledger_history {
    _Atomic uint64_t tag;
    uint64_t stack; // the generation and cell of the stack whose live bytes these are
    struct history history;
};

#define LEDGER_RECORDS_OFFSET \
    (LEDGER_RING_OFFSET + LEDGER_RING_EVENTS * sizeof(struct ledger_event))

_Static_assert(sizeof(struct ledger_sample) == LEDGER_CELL, "a sample is one cell");
_Static_assert(LEDGER_RECORDS_OFFSET % LEDGER_CELL == 0, "records start on a cell");
_Static_assert(LEDGER_RECORDS_OFFSET / LEDGER_CELL >= 1 << 12, "low frames are plain addresses");
