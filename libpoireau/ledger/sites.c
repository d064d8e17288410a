#include "sites.h"

#include "../base/settings.h"
#include "../sampling/period.h"
#include "../stacks/unwinder.h"
#include "names.h"
#include "totals.h"

#include <string.h>

// What stacks with nothing live may take. They serve the allocated view and the list of recent
// frees. `auto` is for daemons, where memory counts for more.
#define IDLE_BUDGET (8 * MIB)
#define IDLE_BUDGET_WITH_AUTO (512 * KIB)

// More than one, so that a backlog shrinks.
enum { EVICTIONS_PER_STACK = 3 };

struct writer {
    struct walk walk; // first, so that its callback can find the rest
    struct records *records;
    struct ledger_stack *stack;
    struct record *name; // of the last frame
    uint64_t name_key;
};

static void write_word(struct writer *writer, uint64_t within_name, uint64_t unnamed) {
    uint64_t frame = writer->name ? names_frame(writer->name, within_name) : unnamed;
    writer->stack->frames[writer->walk.depth] = frame;
    writer->stack->check += frame + (writer->name ? writer->name->generation : 0);
}

// A run of frames with one name holds it once.
static void write_frame(struct walk *walk, const struct module *module, uintptr_t return_address) {
    struct writer *writer = (struct writer *)walk;
    if (!module || !writer->name || module->key != writer->name_key)
        writer->name = module ? names_hold_module(writer->records, module) : NULL;
    writer->name_key = module ? module->key : 0;
    write_word(writer, module ? return_address - module->load_address : 0,
               return_address % ((uint64_t)1 << 52));
}

static void write_language(struct walk *walk, const struct language_frame *frame, uint64_t key) {
    struct writer *writer = (struct writer *)walk;
    if (!writer->name || key != writer->name_key)
        writer->name = names_hold_function(writer->records, frame, key);
    writer->name_key = key;
    write_word(writer, frame->line, 0);
}

static void release_names(struct records *records, const struct record *site) {
    const struct ledger_stack *stack = records_content(records, site);
    struct record *last = NULL;
    for (size_t i = 0; i < site->depth; i++) {
        struct record *name = names_in_frame(records, stack->frames[i]);
        if (last && name != last)
            records_release(last);
        last = name;
    }
    if (last)
        records_release(last);
}

static uint64_t key_of(const struct walk *walk, enum block_kind kind) {
    return hash_step(walk->hash, 2 * kind + walk->cut) | 2;
}

// `first` is the walk that found the stack to be new.
static struct record *store_stack(struct records *records, const struct walk *first,
                                  enum block_kind kind) {
    size_t length = sizeof(struct ledger_stack) + first->depth * sizeof(uint64_t);
    struct record *site = records_create(records, LEDGER_STACK, length);
    if (!site)
        return NULL;
    struct ledger_stack *stack = memset(records_content(records, site), 0, sizeof *stack);
    stack->check = stack->generation = site->generation;
    struct writer writer = {{first->depth, first->interrupted, write_frame, write_language,
                             first->with_languages, first->given},
                            records,
                            stack};
    if (first->depth)
        unwinder_walk_again(&writer.walk, first);
    // They differ if a runtime declines one of them, as the JVM does while it collects.
    const struct walk *stored = first->depth ? &writer.walk : first;
    site->depth = (uint8_t)stored->depth;
    site->block_kind = kind;
    STORE(&stack->tag,
          LEDGER_TAG(LEDGER_STACK) | kind << LEDGER_STACK_KIND_SHIFT |
              (stored->cut ? LEDGER_STACK_CUT : 0) | site->depth,
          RELEASE); // for the analyzer
    records_publish(records, site, key_of(stored, kind));
    return site;
}

static struct record *hold_stackless(struct records *records, enum block_kind kind) {
    static const struct walk empty;
    struct record *site = records_find(records, key_of(&empty, kind));
    return site ? site : store_stack(records, &empty, kind);
}

static bool is_needed(const struct records *records, const struct record *record) {
    return record->kind == LEDGER_STACK && (record->depth == 0 || totals_in_peak(records, record));
}

static void make_room(struct records *records) {
    size_t budget = period_chosen() == PERIOD_AUTO ? IDLE_BUDGET_WITH_AUTO : IDLE_BUDGET;
    budget = smaller(budget, records->store->capacity / 4);
    for (int round = 0; round < EVICTIONS_PER_STACK; round++) {
        struct record *idle = records_evict(records, budget, is_needed);
        if (idle && idle->kind == LEDGER_STACK) {
            struct record *stackless = hold_stackless(records, idle->block_kind);
            totals_merge_evicted(records, idle, stackless);
            release_names(records, idle);
            if (stackless)
                records_release(stackless);
        }
        if (idle)
            records_free(records, idle);
    }
}

struct record *sites_capture(struct records *records, enum block_kind kind, bool is_birth,
                             const ucontext_t *interrupted, const struct given_stack *given) {
    if (!settings.stacks)
        return hold_stackless(records, kind);
    struct walk walk = {.limit = WALK_MOST_FRAMES,
                        .interrupted = interrupted,
                        .with_languages = is_birth && settings.languages,
                        .given = given};
    unwinder_walk(&walk);
    struct record *site = records_find(records, key_of(&walk, kind));
    if (site)
        return site;
    make_room(records);
    site = store_stack(records, &walk, kind);
    return site ? site : hold_stackless(records, kind);
}
