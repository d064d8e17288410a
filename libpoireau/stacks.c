#include "stacks.h"

#include "process.h"
#include "store.h"
#include "table.h"
#include "unwinder.h"

#include <string.h>

// Stacks are never removed, and a recursive program can make new ones for ever. Past this budget a
// new stack keeps only its innermost frames, of which there are few combinations.
#define BUDGET_BASE (8 * MIB)
#define BUDGET_PER_SAMPLE KIB
enum { FRAMES_PAST_BUDGET = 7 };

// Keys include the image, so what a child inherits never matches.
static struct table stored;
static _Atomic size_t spent;

static uint64_t key_of(uint64_t hash) { return hash_step(hash, process.image) | 2; }

static void store_module(const struct module *module) {
    uint64_t key = key_of(module->id);
    if (table_find(&stored, key))
        return;
    const char *directory = modules_directory(module);
    const char *name = modules_name(module);
    size_t directory_length = strlen(directory);
    size_t name_start = directory_length ? directory_length + 1 : 0;
    size_t name_length = strlen(name);
    uint32_t offset = store_reserve(sizeof(struct ledger_module) + name_start + name_length);
    if (!offset)
        return;
    struct ledger_module *record = store_at(offset);
    record->load_address = module->load_address;
    record->span = module->end - module->start;
    record->build_id_length = module->build_id_length;
    if (module->build_id)
        memcpy(record->build_id, module->build_id, module->build_id_length);
    record->path_length = (uint32_t)(name_start + name_length);
    memset(record->path, '/', name_start);
    memcpy(record->path, directory, directory_length);
    memcpy(record->path + name_start, name, name_length);
    record->tag = LEDGER_TAG(LEDGER_MODULE) | module->id;
    table_add(&stored, key, offset);
}

static uint32_t store_stack(struct walk *walk, uint64_t key) {
    bool cut = walk->cut;
    size_t length = sizeof(struct ledger_stack) + walk->depth * sizeof(uint64_t);
    uint32_t offset = store_reserve(length);
    if (!offset)
        return 0;
    spent += round_up(length, LEDGER_CELL);
    struct ledger_stack *record = store_at(offset);
    walk->limit = walk->depth;
    walk->frames = record->frames;
    walk->saw_module = store_module;
    unwinder_walk(walk);
    record->tag = LEDGER_TAG(LEDGER_STACK) | (cut ? LEDGER_STACK_CUT : 0) | walk->depth;
    table_add(&stored, key, offset);
    return offset;
}

uint32_t stacks_capture(uintptr_t first, size_t samples) {
    struct walk walk = {.limit = WALK_MOST_FRAMES, .first = first};
    for (;;) {
        unwinder_walk(&walk);
        uint64_t key = key_of(walk.hash + walk.cut);
        uint32_t offset = table_find(&stored, key);
        if (offset)
            return offset;
        if (walk.depth <= FRAMES_PAST_BUDGET || spent < BUDGET_BASE + samples * BUDGET_PER_SAMPLE)
            return store_stack(&walk, key);
        walk.limit = FRAMES_PAST_BUDGET;
    }
}

void stacks_forget(void) { spent = 0; }
