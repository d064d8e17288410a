#include "ledger.h"

#include "process.h"
#include "settings.h"
#include "stacks.h"
#include "store.h"
#include "system.h"
#include "table.h"

#include <errno.h>
#include <string.h>

static struct books {
    _Atomic uint64_t last_id;
    _Atomic uint64_t live_weight, peak_weight;
    _Atomic size_t cells;
} books;

static struct table tallies;

void ledger_start(void) {
    const struct ledger_header *header = store_open();
    if (header && (header->file_error == ENOENT || header->file_error == ENOTDIR ||
                   header->file_error == EACCES || header->file_error == EROFS))
        settings_warn("POIREAU_LEDGER_DIR",
                      "it must be a directory that this process can write to");
}

void ledger_forget(void) {
    store_forget();
    stacks_forget();
    memset(&books, 0, sizeof books);
}

void ledger_close(void) {
    struct ledger_header *header = store_if_open();
    if (!header)
        return;
    header->ended = system_time();
    header->flags |= LEDGER_ENDED;
    if (!settings.keep_ledger && header->faults == 0)
        store_remove_file();
}

static struct moment capture(uintptr_t instruction) {
    uint32_t stack = settings.stacks ? stacks_capture(instruction, books.cells) : 0;
    return (struct moment){system_time(), system_thread_id(), stack};
}

struct moment ledger_now(void) {
    return capture(0);
}

static struct ledger_moment packed(struct moment moment) {
    return (struct ledger_moment){moment.time, (uint64_t)moment.thread << 32 | moment.stack};
}

// Copies a record and ends it with its check: the sum of its words, the third one weighted so that
// changes in an address and a time cannot cancel. The first word, the tag, goes last.
static ALWAYS_INLINE void publish(void *place, const void *record, size_t length) {
    _Atomic uint64_t *words = place;
    uint64_t source[sizeof(struct ledger_fault) / sizeof(uint64_t)];
    memcpy(source, record, length);
    size_t last = length / sizeof *source - 1;
    uint64_t check = source[0] + source[2] * (GOLDEN - 1);
#pragma GCC unroll 12
    for (size_t i = 1; i < last; i++) {
        check += source[i];
        atomic_store_explicit(&words[i], source[i], RELAXED);
    }
    atomic_store_explicit(&words[last], check, RELAXED);
    atomic_store_explicit(&words[0], source[0], memory_order_release);
}

static void announce(struct ledger_header *header, enum ledger_event_kind kind,
                     const struct sample *sample, struct moment freed) {
    uint64_t number = header->events++;
    struct ledger_event *ring = (struct ledger_event *)((char *)header + LEDGER_RING_OFFSET);
    struct ledger_event event = {kind,         number,
                                 sample->id,   (uintptr_t)sample->address,
                                 sample->size, packed(sample->born),
                                 packed(freed)};
    publish(&ring[number % LEDGER_RING_EVENTS], &event, sizeof event);
}

static uint32_t find_tally(const struct sample *sample) {
    uint64_t place = (uint64_t)sample->born.stack << 32 | size_class(sample->size);
    uint64_t key = hash_step(hash_step(GOLDEN, place), process.image) | 2;
    uint32_t offset = table_find(&tallies, key);
    if (!offset && (offset = store_reserve(sizeof(struct ledger_tally)))) {
        struct ledger_tally *tally = store_at(offset);
        tally->tag = LEDGER_TAG(LEDGER_TALLY) | sample->born.stack;
        table_add(&tallies, key, offset);
    }
    return offset;
}

// Before its first change after a peak, a tally saves what it held then.
static struct ledger_tally *open_tally(struct ledger_header *header, uint32_t offset) {
    struct ledger_tally *tally = (struct ledger_tally *)((char *)header + offset);
    uint64_t peak = header->peaks;
    if (tally->peak != peak) {
        uint64_t freed = tally->freed;
        uint64_t freed_bytes = tally->freed_bytes;
        atomic_store_explicit(&tally->at_peak, tally->allocated - freed, RELAXED);
        atomic_store_explicit(&tally->at_peak_bytes, tally->allocated_bytes - freed_bytes, RELAXED);
        atomic_store_explicit(&tally->peak, peak, memory_order_release);
    }
    return tally;
}

static void raise_level(struct ledger_header *header, const struct sample *sample) {
    uint64_t level = atomic_fetch_add(&books.live_weight, sample->weight) + sample->weight;
    uint64_t peak = books.peak_weight;
    while (level > peak)
        if (atomic_compare_exchange_weak(&books.peak_weight, &peak, level)) {
            atomic_store_explicit(&header->peak_time, sample->born.time, RELAXED);
            header->peaks++;
            break;
        }
}

// A block's record keeps its cell when it is reused, so the table needs no free list.
static bool find_cell(struct block *block) {
    if (block->cell_image == process.image)
        return true;
    block->cell = store_reserve(sizeof(struct ledger_sample));
    if (block->cell) {
        block->cell_image = process.image;
        books.cells++;
    }
    return block->cell != 0;
}

void ledger_add(struct block *block) {
    struct sample *sample = &block->sample;
    struct ledger_header *header = store_open();
    sample->id = ++books.last_id;
    sample->tally = header && find_cell(block) ? find_tally(sample) : 0;
    if (!sample->tally) {
        if (header)
            header->unrecorded++;
        return;
    }
    struct ledger_sample record = {
        LEDGER_TAG(LEDGER_SAMPLE), sample->id,          (uintptr_t)sample->address, sample->size,
        settings.period,           packed(sample->born)};
    publish((char *)header + block->cell, &record, sizeof record);
    struct ledger_tally *tally = open_tally(header, sample->tally);
    tally->allocated++;
    tally->allocated_bytes += sample->size;
    raise_level(header, sample);
    announce(header, LEDGER_ALLOCATE, sample, (struct moment){0});
    if (!block->slot && !(header->flags & LEDGER_UNDIVERTED))
        header->flags |= LEDGER_UNDIVERTED;
}

void ledger_remove(struct block *block, enum ledger_event_kind kind, struct moment now) {
    const struct sample *sample = &block->sample;
    struct ledger_header *header = store_if_open();
    if (!header || !sample->tally)
        return;
    atomic_store_explicit((_Atomic uint64_t *)((char *)header + block->cell), 0, RELAXED);
    struct ledger_tally *tally = open_tally(header, sample->tally);
    tally->freed++;
    tally->freed_bytes += sample->size;
    tally->lifetime_microseconds += (now.time - sample->born.time + 500) / 1000;
    books.live_weight -= sample->weight;
    announce(header, kind, sample, now);
}

void ledger_decline(void) {
    struct ledger_header *header = store_open();
    if (header)
        header->declined++;
}

void ledger_fault(unsigned kind, const void *address, const struct block *block,
                  uintptr_t instruction) {
    const struct sample *sample = &block->sample;
    struct ledger_fault record = {
        .tag = LEDGER_TAG(LEDGER_FAULT) | kind,
        .address = (uintptr_t)address,
        .block = (uintptr_t)sample->address,
        .size = sample->size,
        .trapped = instruction != 0,
        .accessed = packed(capture(instruction)),
    };
    if (sample->id && sample->image == process.image) { // else the stacks are in another ledger
        record.born = packed(sample->born);
        record.freed = packed(block->freed);
    }
    uint32_t offset = store_reserve(sizeof record);
    if (offset) {
        publish(store_at(offset), &record, sizeof record);
        store_if_open()->faults++;
    }
}
