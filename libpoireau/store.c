#include "store.h"

#include "process.h"
#include "settings.h"
#include "system.h"
#include "text.h"
#include "window.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define LARGEST_LEDGER (GIB - LEDGER_ADDRESS_MARK)
#define SMALLEST_STEP (64 * KIB)
// A file is sparse, but people copy it, so its size follows the samples that a 32 TiB heap has.
#define FILE_SIZE_TIMES_PERIOD (UINT64_C(1) << 45)
#define SMALLEST_FILE (16 * MIB)

enum { PLACES_TRIED = 4, WAITS = 2000, WAIT_NANOSECONDS = 50000 };

static struct store {
    _Atomic(struct ledger_header *) header;
    _Atomic size_t used, ready; // ready: mapped, and on disk if a file
    size_t mapped, capacity;
    atomic_bool locked; // for opening and growing only
    bool is_file;
} store;

static char file_path[PATH_MAX], draft_path[PATH_MAX];

// The holder may be stopped, or be the code that this signal handler interrupted, so give up.
static bool lock(void) {
    for (int wait = 0; atomic_exchange(&store.locked, true); wait++) {
        if (wait == WAITS)
            return false;
        system_sleep(WAIT_NANOSECONDS);
    }
    return true;
}

static void name_file(struct text path, const char *prefix) {
    text_add(&path, settings.ledger_directory);
    text_add(&path, prefix);
    text_add_number(&path, process.id, 10);
    text_add(&path, "-");
    text_add_number(&path, process.image, 16);
    text_add(&path, ".ledger");
}

static long map_file(void *address) {
    if (process.sandboxed)
        return -EPERM;
    size_t wanted = larger(FILE_SIZE_TIMES_PERIOD / settings.period, SMALLEST_FILE);
    size_t allowed = smaller(system_limit(RLIMIT_FSIZE), LARGEST_LEDGER);
    store.capacity = round_down(smaller(wanted, allowed), page_size);
    if (store.capacity < LEDGER_RECORDS_OFFSET + SMALLEST_STEP)
        return -EFBIG;
    name_file(TEXT_IN(draft_path), "/.poireau-");
    name_file(TEXT_IN(file_path), "/poireau-");
    return system_map_new_file(draft_path, store.capacity, address);
}

static void fill_header(struct ledger_header *header, long file_error) {
    header->version = LEDGER_VERSION;
    header->flags =
        (settings.stacks ? 0 : LEDGER_NO_STACKS) | (settings.guard ? LEDGER_GUARDED : 0);
    header->process = process.id;
    header->file_error = (uint32_t)-file_error;
    header->image = process.image;
    header->period = settings.period;
    header->started = process.started;
    header->started_wall = system_wall_time() - (system_time() - process.started);
    header->length = LEDGER_RING_OFFSET;
    const char *path = (const char *)getauxval(AT_EXECFN);
    const char *slash = path ? strrchr(path, '/') : NULL;
    text_add(&TEXT_IN(header->name), slash ? slash + 1 : path ? path : "");
    atomic_thread_fence(memory_order_release);
    memcpy(header->magic, LEDGER_MAGIC, sizeof header->magic);
}

static void create(void) {
    for (size_t place = 1; place <= PLACES_TRIED; place++) {
        uintptr_t boundary = round_up(window.start + window.length, GIB) + place * GIB;
        struct ledger_header *header = (struct ledger_header *)(boundary + LEDGER_ADDRESS_MARK);
        long file_error = *settings.ledger_directory ? map_file(header) : 0;
        store.is_file = *settings.ledger_directory && file_error == 0;
        if (!store.is_file) {
            if (system_map_at(header, page_size, MAP_NORESERVE) < 0)
                continue;
            store.capacity = LARGEST_LEDGER;
        }
        fill_header(header, file_error);
        // It gets its name only now, so that whatever has that name can be read.
        if (store.is_file && system_rename(draft_path, file_path) < 0)
            memcpy(file_path, draft_path, sizeof file_path);
        store.ready = store.mapped = page_size;
        store.used = LEDGER_RECORDS_OFFSET;
        store.header = header;
        return;
    }
}

struct ledger_header *store_open(void) {
    if (UNLIKELY(!store.header) && lock()) {
        if (!store.header)
            create();
        store.locked = false;
    }
    return store.header;
}

struct ledger_header *store_if_open(void) {
    return store.header;
}
void *store_at(uint32_t offset) { return (char *)store.header + offset; }
bool store_is_file(void) { return store.is_file; }

static void extend(size_t needed) {
    char *start = (char *)store.header;
    size_t step = larger(SMALLEST_STEP, smaller(needed / 4, 4 * MIB));
    size_t goal = smaller(round_up(needed + step, page_size), store.capacity);
    if (goal > store.mapped && system_remap(start, store.mapped, goal, start) == 0)
        store.mapped = goal;
    size_t ready = store.is_file ? store.ready : store.mapped;
    while (ready < store.mapped && system_can_write(start + ready))
        ready += page_size;
    store.header->length = ready;
    store.ready = ready;
}

static bool grow(size_t needed) {
    if (needed > store.capacity || !lock())
        return false;
    if (needed > store.ready)
        extend(needed);
    store.locked = false;
    return needed <= store.ready;
}

uint32_t store_reserve(size_t length) {
    if (!store_open())
        return 0;
    length = round_up(length, LEDGER_CELL);
    size_t offset = store.used;
    do
        if (offset + length > store.ready && !grow(offset + length))
            return 0;
    while (!atomic_compare_exchange_weak(&store.used, &offset, offset + length));
    return (uint32_t)offset;
}

void store_remove_file(void) {
    if (store.is_file && !process.sandboxed && system_unlink(file_path) == 0)
        file_path[0] = '\0';
}

void store_forget(void) {
    // A signal handler that forked may yet return into a half-written record.
    if (store.header && process_depth > 0)
        system_map_over(store.header, store.mapped, PROT_READ | PROT_WRITE);
    else if (store.header)
        system_unmap(store.header, store.mapped);
    memset(&store, 0, sizeof store);
}
