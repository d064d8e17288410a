// Samples, events and faults.
#include "ledger.h"

#include "../base/process.h"
#include "../base/system.h"
#include "state.h"
#include "sites.h"
#include "totals.h"

static struct capture capture_from(enum block_kind kind, bool is_birth,
                                   const ucontext_t *interrupted, const struct given_stack *given) {
    struct capture capture = {ledger_state, NULL, {system_time()}};
    if (capture.state)
        capture.site = sites_capture(&capture.state->records, kind, is_birth, interrupted, given);
    capture.moment.place = (uint64_t)system_thread_id()
                               << (LEDGER_CELL_BITS + LEDGER_GENERATION_BITS) |
                           (capture.site ? records_reference(capture.site) : 0);
    return capture;
}

struct capture ledger_capture(enum block_kind kind, bool is_birth) {
    return capture_from(kind, is_birth, NULL, NULL);
}

struct capture ledger_capture_given(enum block_kind kind, const struct given_stack *stack,
                                    uint64_t time) {
    struct capture capture = capture_from(kind, false, NULL, stack);
    capture.moment.time = time;
    return capture;
}

void ledger_release(struct capture *capture) {
    if (capture->site)
        records_release(capture->site);
    capture->site = NULL;
}

// Copies a record, whose third word is an address. Its tag goes last, with the check.
static ALWAYS_INLINE void publish(void *place, const void *record, size_t length) {
    _Atomic uint64_t *words = place;
    uint64_t source[sizeof(struct ledger_fault) / sizeof(uint64_t)];
    __builtin_memcpy(source, record, length);
    uint64_t sum = source[2] * (GOLDEN - 1);
#pragma GCC unroll 12
    for (size_t i = 1; i < length / sizeof *source; i++) {
        sum += source[i];
        STORE(&words[i], source[i], RELAXED);
    }
    STORE(&words[0], source[0] | (uint32_t)(sum ^ sum >> 32), RELEASE); // for the analyzer
}

static struct ledger_moment stored(struct moment moment) {
    return (struct ledger_moment){moment.time, moment.place};
}

static struct ledger_block describe(const struct sample *sample, const struct record *site) {
    return (struct ledger_block){sample->id,
                                 (uintptr_t)sample->address,
                                 sample->size,
                                 sample->weight,
                                 sample->period | (uint64_t)site->block_kind << LEDGER_KIND_SHIFT,
                                 stored(sample->born)};
}

static ALWAYS_INLINE void add_event(struct store *store, enum ledger_event_kind kind,
                                    struct ledger_block block, struct moment freed) {
    uint64_t number = ADD(&store->header->events, 1, RELEASE); // after the table, for the analyzer
    struct ledger_event event = {(uint64_t)kind << 32, block, stored(freed), number};
    struct ledger_event *place = store_event(store, number);
    if (place)
        publish(place, &event, sizeof event);
}

// False if the ledger has no room for it.
static bool reserve_cell(struct sample *sample, const struct capture *capture) {
    struct ledger_state *state = capture->state;
    uint64_t image = state ? state->image : process.image;
    // A block's record keeps its cell when it is reused, so the table needs no free list.
    if (sample->image != image)
        sample->cell = 0;
    sample->image = image;
    sample->born = capture->moment;
    sample->id = state ? ADD(&state->last_id, 1, RELAXED) + 1 : sample->born.time;
    if (capture->site && !sample->cell)
        sample->cell = store_reserve(&state->store, sizeof(struct ledger_sample));
    sample->site = capture->site && sample->cell ? capture->site->link.index : 0;
    if (state && !sample->site)
        ADD(&state->store.header->unrecorded, 1, RELAXED);
    return sample->site;
}

static void add_sample(struct ledger_state *state, struct record *site,
                       const struct sample *sample) {
    struct ledger_header *header = state->store.header;
    struct ledger_sample record = {LEDGER_TAG(LEDGER_SAMPLE), describe(sample, site)};
    publish(store_at(&state->store, sample->cell), &record, sizeof record);
    totals_add(&state->records, site, sample);
    if (site->block_kind != BLOCK_MALLOC) // the level, the peak and the ring are the heap's
        return;
    uint64_t level = ADD(&state->live_bytes, sample->weight, RELAXED) + sample->weight;
    if (raise_to(&state->peak_bytes, level)) {
        STORE(&header->peak_time, sample->born.time, RELAXED);
        ADD(&header->peaks, 1, RELAXED);
    }
    add_event(&state->store, LEDGER_ALLOCATE, record.block, (struct moment){0});
}

static void remove_sample(struct ledger_state *state, struct record *site,
                          const struct sample *sample, enum ledger_event_kind how,
                          struct moment now) {
    STORE((_Atomic uint64_t *)store_at(&state->store, sample->cell), 0, RELAXED);
    totals_remove(&state->records, site, sample, now.time);
    if (site->block_kind != BLOCK_MALLOC)
        return;
    SUBTRACT(&state->live_bytes, sample->weight, RELAXED);
    add_event(&state->store, how, describe(sample, site), now);
}

static bool counts_in_history(const struct record *site, const struct sample *sample) {
    return site->block_kind < BLOCK_FIRST_COLLECTED || (uintptr_t)sample->address == LEDGER_SETTLED;
}

void ledger_record(struct sample *ended, enum ledger_event_kind how, struct sample *begun,
                   struct capture *capture) {
    struct ledger_state *state = capture->state;
    struct record *to = begun && reserve_cell(begun, capture) ? capture->site : NULL;
    if (!state)
        return;
    struct records *records = &state->records;
    struct record *from =
        ended && ended->image == state->image ? records_at(records, ended->site) : NULL;
    if (from) {
        remove_sample(state, from, ended, how, capture->moment);
        if (from != to && counts_in_history(from, ended))
            totals_change_level(records, from, NULL, ended, capture->moment.time);
        records_release(from);
    }
    if (to) {
        add_sample(state, to, begun);
        if (counts_in_history(to, begun))
            totals_change_level(records, to, begun, from == to ? ended : NULL,
                                capture->moment.time);
        capture->site = NULL;
    }
}

static struct record *site_of(struct ledger_state *state, const struct sample *sample) {
    return state && sample->image == state->image ? records_at(&state->records, sample->site)
                                                  : NULL;
}

void ledger_add_piece(const struct sample *whole, struct sample *piece) {
    struct ledger_state *state = ledger_state;
    struct record *site = site_of(state, whole);
    piece->site = 0;
    if (site && reserve_cell(piece, &(struct capture){state, site, whole->born})) {
        ADD(&site->references, 1, RELAXED); // the whole holds it meanwhile
        add_sample(state, site, piece);
        totals_change_level(&state->records, site, piece, NULL, system_time());
    }
}

void ledger_end_sample(struct sample *sample) {
    ledger_record(sample, LEDGER_FREE, NULL,
                  &(struct capture){ledger_state, NULL, {system_time()}});
}

void ledger_settle(struct sample *sample) {
    struct ledger_state *state = ledger_state;
    struct record *site = site_of(state, sample);
    if (!site || counts_in_history(site, sample))
        return;
    sample->address = (char *)LEDGER_SETTLED;
    struct ledger_sample record = {LEDGER_TAG(LEDGER_SAMPLE), describe(sample, site)};
    publish(store_at(&state->store, sample->cell), &record, sizeof record);
    totals_change_level(&state->records, site, sample, NULL, system_time());
}

void ledger_decline(void) {
    if (ledger_state)
        ADD(&ledger_state->store.header->declined, 1, RELAXED);
}

void ledger_count_dropped_update(void) {
    if (ledger_state)
        ADD(&ledger_state->store.header->dropped_updates, 1, RELAXED);
}

void ledger_note_missed_free(const struct sample *sample) {
    struct ledger_state *state = ledger_state;
    struct record *site = site_of(state, sample);
    if (site) {
        struct ledger_stack *stack = records_content(&state->records, site);
        atomic_fetch_or_explicit(&stack->tag, LEDGER_STACK_MISSED_FREE, RELAXED);
    }
}

void ledger_fault(struct damage damage, const ucontext_t *interrupted) {
    const struct sample *sample = &damage.block->sample;
    struct capture access = capture_from(BLOCK_MALLOC, false, interrupted, NULL); // held for ever
    struct ledger_fault record = {
        .tag = LEDGER_TAG(LEDGER_FAULT),
        .kind = damage.kind,
        .address = (uintptr_t)damage.address,
        .block = (uintptr_t)sample->address,
        .size = sample->size,
        .trapped = interrupted != NULL,
        .accessed = stored(access.moment),
    };
    if (sample->image == process.image) { // else the stacks are in another ledger
        record.born = stored(sample->born);
        record.freed = stored(damage.block->freed);
    }
    uint32_t offset = access.state ? store_reserve(&access.state->store, sizeof record) : 0;
    if (offset) {
        publish(store_at(&access.state->store, offset), &record, sizeof record);
        ADD(&access.state->store.header->faults, 1, RELEASE); // for the analyzer
    }
}
