// Each lock-free change of ownership in the library, as a race of two threads for interleave.c.
// usage: races NAME. Prints the number of schedules.
#include "../../libpoireau/base/libc.h"
#include "../../libpoireau/core/lifecycle.h"
#include "../../libpoireau/core/mappings.h"
#include "../../libpoireau/core/sample.h"
#include "../../libpoireau/core/threads.h"
#include "../../libpoireau/heap/heap.h"
#include "../../libpoireau/heap/owned.h"
#include "../../libpoireau/heap/window.h"
#include "../../libpoireau/ledger/state.h"
#include "../../libpoireau/ledger/totals.h"
#include "interleave.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static void *wiped_on_fork;

long __real_system_advise(void *address, size_t length, int advice);
long __wrap_system_advise(void *address, size_t length, int advice) {
    if (advice == MADV_WIPEONFORK)
        wiped_on_fork = address;
    interleave_step();
    return __real_system_advise(address, length, advice);
}

// Stacks are off, so each kind of block has one site.
static struct record *site_of(enum block_kind kind) {
    struct capture call = ledger_capture(kind, true);
    struct record *site = call.site;
    ledger_release(&call);
    return site;
}

// A pop that slept while its item left the list and came back must not take a second owner's item.
static struct pool pool = {.item_size = sizeof(struct pool_link)};
static pool_list list;
static struct pool_link *item_a, *item_b;

static void fill_list(void) {
    list = 0;
    for (uint32_t i = 1; i <= 3; i++)
        pool_push(&list, i > pool.count ? pool_add(&pool) : pool_at(&pool, i));
}
static void pop_one(void) { item_a = pool_pop(&pool, &list); }
static void pop_two_and_push_one(void) {
    struct pool_link *first = pool_pop(&pool, &list);
    item_b = pool_pop(&pool, &list);
    pool_push(&list, first);
}
static void each_item_has_one_owner(void) {
    struct pool_link *left = pool_pop(&pool, &list);
    assert(left && left != item_a && left != item_b && item_a != item_b && !pool_pop(&pool, &list));
}

static void add_a(void) { item_a = pool_add(&pool); }
static void add_b(void) { item_b = pool_add(&pool); }
static void both_items_are_in_the_pool(void) {
    assert(item_a != item_b && pool.count == 2);
    assert(pool_at(&pool, item_a->index) == item_a && pool_at(&pool, item_b->index) == item_b);
    pool_unmap(&pool);
    pool = (struct pool){.item_size = pool.item_size};
}

// The values are 1 and 2, and each must come out once.
enum { KEY = 77, OTHER_KEY };
static struct table table;
static uint32_t taken_a, taken_b;

static void add_one(void) { assert(table_add(&table, KEY, 1)); }
static void add_two(void) { assert(table_add(&table, KEY, 2)); }
static void take(void) { taken_a = table_remove(&table, KEY, 0); }
static void take_and_add_two(void) {
    taken_b = table_remove(&table, KEY, 0);
    add_two();
}
static void each_value_comes_out_once(void) {
    int times[3] = {0};
    times[taken_a]++;
    times[taken_b]++;
    for (uint32_t value; (value = table_remove(&table, KEY, 0));)
        times[value]++;
    assert(times[1] == 1 && times[2] == 1);
}

// One thread frees a sample and is given its address again, while another frees the same address.
static char address;
static struct block *block_a, *block_b;

static void track(void) { assert(sample_track(&address)); }
static void take_block(void) { block_a = owned_take(&address); }
static void take_block_and_track(void) {
    block_b = owned_take(&address);
    track();
}
static void each_block_has_one_owner(void) {
    struct block *taken[] = {block_a, block_b, owned_take(&address)};
    assert(!!taken[0] + !!taken[1] + !!taken[2] == 2 && *owned_count(&address) == 0);
    for (size_t i = 0; i < COUNT(taken); i++)
        if (taken[i])
            block_destroy(taken[i]); // traps if it is spare already
}

// An empty page goes back to the kernel as a new block is put in it.
enum { CACHED_PAGES = 64, SLOT = 4096 };

static void age_an_empty_page(void) {
    struct block *others[3 * CACHED_PAGES - 2]; // two thirds of them only flush the cache
    int error;
    struct block *oldest = heap_allocate(2 * SLOT, 0, &error);
    block_a = heap_allocate(SLOT, 0, &error);
    for (size_t i = 0; i < COUNT(others); i++)
        others[i] = heap_allocate(SLOT, 0, &error);
    for (size_t i = 0; i < COUNT(others); i++) {
        if (i == 2 * CACHED_PAGES)
            heap_release(oldest);
        heap_release(others[i]);
    }
}
static void empty_one_more_page(void) { heap_release(block_a); }
static void allocate_and_write(void) {
    if ((block_b = heap_allocate(2 * SLOT, 0, &(int){0})))
        memset(block_b->slot.start, 1, 2 * SLOT);
}
static void the_bytes_are_kept(void) {
    if (block_b) {
        assert(block_b->slot.start[0] == 1 && block_b->slot.start[SLOT] == 1);
        heap_release(block_b);
    }
}

// With the quarantine full, each block that enters it takes another out. The invariants trap if two
// threads take the same one.
static void guard_two(void) {
    static int filled;
    for (; filled < 2048; filled++)
        guard_quarantine(guard_allocate(1, 0));
    block_a = guard_allocate(1, 0);
    block_b = guard_allocate(1, 0);
}
static void quarantine_a(void) { guard_quarantine(block_a); }
static void quarantine_b(void) { guard_quarantine(block_b); }
static void both_are_quarantined(void) {
    assert(block_a->guard.state == QUARANTINED && block_b->guard.state == QUARANTINED);
}

// Space in the tracked heap's window and in the ledger.
static long space[2][3];

static void reserve(long *got) {
    got[0] = window_carve(64 * KIB, 16);
    got[1] = (long)window_claim(64 * KIB);
    got[2] = store_reserve(&ledger_state->store, 4 * KIB);
}
static void reserve_a(void) { reserve(space[0]); }
static void reserve_b(void) { reserve(space[1]); }
static void the_spaces_differ(void) {
    for (int i = 0; i < 3; i++)
        assert(space[0][i] > 0 && space[1][i] > 0 && space[0][i] != space[1][i]);
}

// A stack is looked up as it is evicted, and its record is reused for another.
static struct records records = {.pool.item_size = sizeof(struct record)};
static struct record *found;

static bool never(const struct records *all, const struct record *record) { return false; }
static struct record *evict(void) {
    records.needed_last_round = records.needed_this_round = 0;
    struct record *idle = records_evict(&records, 0, never);
    if (idle)
        records_free(&records, idle);
    return idle;
}
static void cache(uint64_t key) {
    struct record *record = records_create(&records, LEDGER_STACK, LEDGER_CELL);
    records_publish(&records, record, key);
    records_release(record);
    record->was_used = false;
}
static void cache_one(void) {
    records.store = &ledger_state->store;
    cache(KEY);
}
static void find(void) { found = records_find(&records, KEY); }
static void evict_and_reuse(void) {
    if (evict())
        cache(OTHER_KEY);
}
static void what_was_found_is_still_held(void) {
    if (found) {
        assert(found->key == KEY && found->references == 2);
        records_release(found);
    }
    for (int tries = 0; records.bytes; tries++, evict())
        assert(tries < 10);
    assert(!table_find(&records.by_key, KEY) && !table_find(&records.by_key, OTHER_KEY));
}

// Two samples of one stack die, and either thread may be its history's writer.
static const struct sample dying = {.weight = HISTORY_FREED_UNIT};
static uint64_t dropped_before;

static void hold_three(void) {
    struct record *site = site_of(BLOCK_MALLOC);
    if (site->history)
        records_free(&ledger_state->records, records_at(&ledger_state->records, site->history));
    site->history = 0;
    site->level = 3 * dying.weight;
    dropped_before = ledger_state->store.header->dropped_updates;
    found = site;
}
static void hold_three_with_a_history(void) {
    hold_three();
    totals_change_level(&ledger_state->records, found, NULL, NULL, HISTORY_WORTH_NANOSECONDS);
}
static void die(void) {
    totals_change_level(&ledger_state->records, found, NULL, &dying, HISTORY_WORTH_NANOSECONDS);
}
static uint64_t deaths(void) {
    struct records *all = &ledger_state->records;
    struct ledger_history *content = records_content(all, records_at(all, found->history));
    assert(content->history.level == dying.weight && found->history_requests == 0);
    uint64_t sum = 0;
    for (int i = 0; i < HISTORY_LIFETIMES; i++)
        sum += content->history.freed[i];
    return sum;
}
static void both_deaths_are_in_it(void) { assert(deaths() == 2); }
static void each_death_is_in_it_or_counted(void) {
    assert(deaths() + ledger_state->store.header->dropped_updates - dropped_before == 2);
}

// So large that each is sampled, and weighs its own size. Nothing is really mapped.
#define UNIT (64 * MIB)
#define AT(units) ((void *)((units)*UNIT))
static uint64_t serial;

static void unmap(size_t first, size_t units) {
    mappings_remove(AT(first), units * UNIT, mappings_last_serial());
}
static void map_five(void) {
    mappings_add(AT(1), 5 * UNIT, true);
    serial = mappings_last_serial();
}
static void unmap_second(void) { unmap(2, 1); }
static void unmap_fourth(void) { unmap(4, 1); }
static void after_mremap(void) { mappings_remove(AT(1), 5 * UNIT, serial); }
static void map_three_there(void) { mappings_add(AT(2), 3 * UNIT, true); }
static void three_are_mapped(void) {
    assert(site_of(BLOCK_MAPPING)->level == 3 * UNIT);
    unmap(1, 5);
    assert(site_of(BLOCK_MAPPING)->level == 0);
}

// Every thread has the same id, as when libc reuses a stack.
static pthread_t same_id(void) { return 64 * GIB; }
static void *echo(void *argument) { return argument; }
static struct launch *launch;

static void create(void) { launch = threads_prepare(UNIT, echo, &launch); }
static void start(void) { assert(threads_start(launch) == &launch); }
static void detach(void) { threads_detaching(same_id()); }
static void no_thread_is_live(void) { assert(site_of(BLOCK_THREAD)->level == 0); }

static void create_and_start(void) {
    char own;
    assert(threads_start(threads_prepare(UNIT, echo, &own)) == &own);
}
static void begin_a_join(void) {
    create_and_start();
    serial = threads_last_serial();
}
static void end_the_join(void) { threads_joined(same_id(), serial); }
static void one_thread_is_live(void) {
    assert(site_of(BLOCK_THREAD)->level == UNIT);
    detach();
    no_thread_is_live();
}

// After a fork that ran no handlers, one thread replaces the ledger while another resizes a sample.
static uint64_t parent_image;

static void forked(void) {
    parent_image = process.image;
    memset(wiped_on_fork, 0, page_size);
}
static void notice(void) { lifecycle_ready(); }
static void resize(void) { SCOPED_RESIZE(call, false); }
static void one_image_began(void) {
    assert(ledger_state->store.header->parent_image == parent_image);
}

static const struct race races[] = {
    {"pool-pop", fill_list, pop_one, pop_two_and_push_one, each_item_has_one_owner},
    {"pool-growth", NULL, add_a, add_b, both_items_are_in_the_pool},
    {"table-add", NULL, add_one, add_two, each_value_comes_out_once},
    {"table-remove", add_one, take, take_and_add_two, each_value_comes_out_once},
    {"owned", track, take_block, take_block_and_track, each_block_has_one_owner},
    {"page", age_an_empty_page, empty_one_more_page, allocate_and_write, the_bytes_are_kept},
    {"quarantine", guard_two, quarantine_a, quarantine_b, both_are_quarantined},
    {"space", NULL, reserve_a, reserve_b, the_spaces_differ},
    {"eviction", cache_one, find, evict_and_reuse, what_was_found_is_still_held},
    {"history", hold_three_with_a_history, die, die, both_deaths_are_in_it},
    {"new-history", hold_three, die, die, each_death_is_in_it_or_counted},
    {"munmap", map_five, unmap_second, unmap_fourth, three_are_mapped},
    {"mremap", map_five, after_mremap, map_three_there, three_are_mapped},
    {"launch", NULL, create_and_start, create_and_start, one_thread_is_live},
    {"detach", create, start, detach, no_thread_is_live},
    {"join", begin_a_join, end_the_join, create_and_start, one_thread_is_live},
    {"child", forked, notice, resize, one_image_began},
};

int main(int argc, char **argv) {
    assert(libc_start());
    lifecycle_start((struct host_allocator){true, true});
    libc.pthread_self = same_id;
    libc.pthread_getcpuclockid = NULL;
    for (size_t i = 0; i < COUNT(races); i++)
        if (strcmp(argv[1], races[i].name) == 0)
            printf("%ld\n", interleave(&races[i]));
}
