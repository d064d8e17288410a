// A ledger's beginning and end, and its header.
#include "state.h"

#include "../base/process.h"
#include "../base/settings.h"
#include "../base/system.h"
#include "../base/text.h"
#include "../sampling/period.h"
#include "../stacks/modules.h"
#include "file.h"
#include "prune.h"
#include "ledger.h"

#include <errno.h>
#include <string.h>

_Static_assert(LEDGER_REQUEST_AUTO == PERIOD_AUTO, "a request is a choice of period");
_Static_assert(LEDGER_REQUEST_DETACH == PERIOD_DETACHED, "and so is this");

struct ledger_state *ledger_state;

static _Atomic uint32_t lasting_flags;

static struct ledger_header *current_header(void) {
    return ledger_state ? ledger_state->store.header : NULL;
}

static void change_flags(_Atomic uint32_t *flags, uint32_t which, bool value) {
    if (value)
        atomic_fetch_or_explicit(flags, which, RELEASE); // for the analyzer
    else
        atomic_fetch_and_explicit(flags, ~which, RELAXED);
}

void ledger_set_flag(enum ledger_flag flag, bool value) {
    change_flags(&lasting_flags, flag, value);
    if (ledger_state)
        change_flags(&current_header()->flags, flag, value);
}

static void fill_header(const struct ledger_state *state, const struct ledger_state *parent,
                        long file_error) {
    struct ledger_header *header = state->store.header;
    header->version = LEDGER_VERSION;
    header->process = process.id;
    header->file_error = (uint32_t)-file_error;
    header->image = process.image;
    header->started = process.started;
    header->started_wall = system_wall_time() - (system_time() - process.started);
    header->parent_image = parent ? parent->image : 0;
    header->inherited_bytes = state->inherited_bytes;
    STORE(&header->flags, LOAD(&lasting_flags, RELAXED), RELAXED);
    bool is_detached = parent && period_chosen() == PERIOD_DETACHED;
    STORE(&header->period,
          is_detached ? LOAD(&parent->store.header->period, RELAXED) : period_now(), RELAXED);
    STORE(&header->length, LEDGER_RING_OFFSET, RELAXED);
    text_add(&TEXT_IN(header->name), text_file_name(modules_program()));
    atomic_signal_fence(memory_order_seq_cst); // the magic goes last, for the analyzer
    memcpy(header->magic, LEDGER_MAGIC, sizeof header->magic);
}

static long open_file(struct store *store) {
    if (process_is_sandboxed())
        return -EPERM;
    prune_directory();
    return store_open(store, file_begin());
}

static struct ledger_state *open_state(const struct ledger_state *parent) {
    struct ledger_state *state = system_map_anywhere(sizeof *state);
    if (!state)
        return NULL;
    bool wants_file = *settings.ledger_directory;
    long file_error = wants_file ? open_file(&state->store) : 0;
    if (file_error && parent)
        ADD(&parent->store.header->children_without_file, 1, RELAXED);
    else if (file_error == -ENOENT || file_error == -ENOTDIR || file_error == -EACCES ||
             file_error == -EROFS)
        settings_warn("POIREAU_LEDGER_DIR",
                      "it must be a directory that this process can write to");
    if ((!wants_file || file_error) && store_open(&state->store, NULL) != 0) {
        system_unmap(state, sizeof *state);
        return NULL;
    }
    state->image = process.image;
    if (parent)
        state->inherited_bytes = parent->inherited_bytes + LOAD(&parent->live_bytes, RELAXED);
    state->records.store = &state->store;
    state->records.pool.item_size = sizeof(struct record);
    fill_header(state, parent, file_error);
    if (state->store.is_file)
        file_publish();
    return state;
}

static void drop_state(struct ledger_state *state) {
    // A signal handler that forked may yet return into a half-written record.
    bool may_be_written = reentry_depth > 0;
    store_drop(&state->store, may_be_written);
    if (!may_be_written) {
        pool_unmap(&state->records.pool);
        table_unmap(&state->records.by_key);
        system_unmap(state, sizeof *state);
    }
}

void ledger_begin(uint32_t flags) {
    struct ledger_state *parent = ledger_state;
    change_flags(&lasting_flags, flags, true);
    if (parent && ledger_requested_period())
        period_choose(ledger_requested_period());
    change_flags(&lasting_flags, LEDGER_AUTO_PERIOD, period_chosen() == PERIOD_AUTO);
    if (!parent && !process_is_sandboxed())
        ledger_replaced(process.id);
    ledger_state = open_state(parent);
    if (parent)
        drop_state(parent);
}

bool ledger_is_file(void) { return ledger_state && ledger_state->store.is_file; }

static bool was_a_heap_exhausted(void) {
    const struct ledger_heap *heaps = store_at(&ledger_state->store, LEDGER_HEAPS_OFFSET);
    for (size_t i = 0; i < LEDGER_MOST_HEAPS; i++)
        if (LOAD(&heaps[i].exhausted, RELAXED))
            return true;
    return false;
}

static bool may_remove_file(void) {
    return ledger_is_file() && !settings.keep_ledger && !process_is_sandboxed() &&
           LOAD(&current_header()->faults, RELAXED) == 0 && !was_a_heap_exhausted();
}

static void mark_ended(uint32_t flags) {
    if (ledger_state) {
        STORE(&current_header()->ended, system_time(), RELAXED);
        change_flags(&current_header()->flags, flags, true);
    }
}

void ledger_close(void) {
    mark_ended(LEDGER_ENDED);
    if (may_remove_file())
        file_remove();
}

void ledger_before_replacement(void) {
    mark_ended(LEDGER_ENDED | LEDGER_REPLACED);
    if (may_remove_file())
        file_set_aside();
}

void ledger_replacement_failed(void) {
    if (ledger_state)
        change_flags(&current_header()->flags, LEDGER_ENDED | LEDGER_REPLACED, false);
    if (may_remove_file())
        file_take_back();
}

void ledger_replaced(uint32_t process_id) {
    if (*settings.ledger_directory && !settings.keep_ledger)
        file_discard(process_id);
}

uint64_t ledger_requested_period(void) {
    return ledger_state ? LOAD(&current_header()->requested_period, RELAXED) : 0;
}

void ledger_show_period(uint64_t period, bool is_auto) {
    struct ledger_header *header = current_header();
    if (header && LOAD(&header->period, RELAXED) != period)
        STORE(&header->period, period, RELAXED);
    if (header && !(LOAD(&header->flags, RELAXED) & LEDGER_AUTO_PERIOD) == is_auto)
        change_flags(&header->flags, LEDGER_AUTO_PERIOD, is_auto);
}

void ledger_show_detached(bool is_detached) {
    if (UNLIKELY(!(LOAD(&lasting_flags, RELAXED) & LEDGER_DETACHED) == is_detached)) {
        ledger_set_flag(LEDGER_HAS_GAP, true);
        ledger_set_flag(LEDGER_DETACHED, is_detached);
    }
}

void ledger_show_anonymous_at_start(uint64_t bytes) {
    if (ledger_state)
        STORE(&current_header()->anonymous_at_start, bytes, RELAXED);
}

uint64_t ledger_live_bytes(void) {
    return ledger_state ? LOAD(&ledger_state->live_bytes, RELAXED) : 0;
}
