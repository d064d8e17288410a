#include "store.h"

#include "../base/libc.h"
#include "../base/settings.h"
#include "../base/system.h"
#include "../heap/window.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define LARGEST_LEDGER (GIB - LEDGER_ADDRESS_MARK)
#define SMALLEST_STEP (64 * KIB)
// A file is sparse, but people copy it, so its size is scaled down as the period grows. The minimum
// leaves room for auto, and for a period that is shortened later.
#define FILE_SIZE_TIMES_PERIOD (UINT64_C(1) << 45)
#define SMALLEST_FILE (128 * MIB)

enum { PLACES_TRIED = 6, STEPS_TRIED = 8 };

// The lengths that the mapping can have. Every thread computes the same series.
static size_t length_after(const struct store *store, size_t length) {
    size_t step = larger(SMALLEST_STEP, smaller(length / 4, 4 * MIB));
    return smaller(round_up(length + step, page_size), store->capacity);
}

long store_open(struct store *store, const char *path) {
    store->capacity = LARGEST_LEDGER;
    if (path) {
        size_t wanted = larger(FILE_SIZE_TIMES_PERIOD / settings.period, SMALLEST_FILE);
        size_t allowed = smaller(system_limit(RLIMIT_FSIZE), LARGEST_LEDGER);
        store->capacity = round_down(smaller(wanted, allowed), page_size);
        if (store->capacity < LEDGER_RECORDS_OFFSET + SMALLEST_STEP)
            return -EFBIG;
    }
    size_t length = length_after(store, LEDGER_RECORDS_OFFSET);
    // A child still has its parent's ledger, so it starts with the place after that one.
    static size_t place;
    long error = -EEXIST;
    for (int tries = 0; tries < PLACES_TRIED && error == -EEXIST; tries++) {
        place = place % PLACES_TRIED + 1;
        uintptr_t boundary = round_up(window.start + window.length, GIB) + place * GIB;
        store->header = (struct ledger_header *)(boundary + LEDGER_ADDRESS_MARK);
        error = path ? system_map_new_file(path, store->capacity, store->header, length)
                     : system_map_at(store->header, length, MAP_NORESERVE);
    }
    store->is_file = path;
    STORE(&store->used, LEDGER_RECORDS_OFFSET, RELAXED);
    STORE(&store->mapped, length, RELAXED);
    STORE(&store->ready, round_down(LEDGER_RECORDS_OFFSET, page_size), RELAXED);
    STORE(&store->ring_ready, page_size, RELAXED);
    return error;
}

// Of the threads that extend the mapping from one length, only one succeeds. It may be stopped
// before it updates `mapped`, so a thread that fails does not wait, and tries from the next length.
static bool map_up_to(struct store *store, size_t end) {
    size_t length = LOAD(&store->mapped, RELAXED);
    for (int tries = 0; LOAD(&store->mapped, RELAXED) < end; tries++) {
        if (tries == STEPS_TRIED || length == store->capacity)
            return false;
        size_t goal = length_after(store, length);
        if (system_extend(store->header, length, goal) == 0)
            raise_to(&store->mapped, goal);
        length = larger(goal, LOAD(&store->mapped, RELAXED));
    }
    return true;
}

static bool make_ready(const struct store *store, _Atomic uint64_t *ready, size_t end) {
    for (size_t page; store->is_file && (page = LOAD(ready, RELAXED)) < end;) {
        if (!system_can_write((char *)store->header + page))
            return false;
        raise_to(ready, page + page_size);
    }
    return true;
}

uint32_t store_reserve(struct store *store, size_t length) {
    length = round_up(length, LEDGER_CELL);
    uint64_t offset = LOAD(&store->used, RELAXED);
    do
        if (offset + length > store->capacity || !map_up_to(store, offset + length) ||
            !make_ready(store, &store->ready, offset + length))
            return 0;
    while (!CAS(&store->used, &offset, offset + length, RELAXED));
    raise_to(&store->header->length, round_up(offset + length, page_size));
    return (uint32_t)offset;
}

struct ledger_event *store_event(struct store *store, uint64_t number) {
    size_t offset = LEDGER_RING_OFFSET + number % LEDGER_RING_EVENTS * sizeof(struct ledger_event);
    bool is_ready = make_ready(store, &store->ring_ready, offset + sizeof(struct ledger_event));
    return is_ready ? store_at(store, (uint32_t)offset) : NULL;
}

// Another thread may have extended the mapping just before the fork, without updating `mapped`.
// mremap succeeds only from the true length, so try each in turn.
static size_t whole_length(const struct store *store) {
    size_t announced = LOAD(&store->mapped, RELAXED), length = announced;
    for (int tries = 0; tries < STEPS_TRIED; tries++, length = length_after(store, length))
        if (system_extend(store->header, length, length + page_size) == 0)
            return length + page_size;
    return announced;
}

void store_drop(struct store *store, bool may_be_written) {
    size_t length = whole_length(store);
    if (may_be_written)
        system_map_over(store->header, length, PROT_READ | PROT_WRITE);
    else
        system_unmap(store->header, length);
}
