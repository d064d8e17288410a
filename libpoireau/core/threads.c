#include "threads.h"

#include "../base/libc.h"
#include "ranges.h"

// A thread can be detached before it has run, so it looks for itself among the latest detached.
enum { DETACHMENTS_KEPT = 256 };

// Carries the host's routine and argument from the creator to the new thread. It has a pool of its
// own, and no record points to it, so no fault in the records can change what a thread runs.
struct launch {
    struct pool_link link;
    void *(*routine)(void *);
    void *argument;
    struct range *record;
    struct capture creation;
    uint64_t detachments;
};

static struct pool launches = {.item_size = sizeof(struct launch)};
static pool_list spare_launches;

// Each is a range of one byte, at its id.
static struct ranges threads = {.pool.item_size = sizeof(struct range)};
static _Atomic uint64_t detachments;
static _Atomic pthread_t detached[DETACHMENTS_KEPT];

struct launch *threads_prepare(size_t stack_size, void *(*routine)(void *), void *argument) {
    struct range *record = ranges_draw(&threads, round_down(stack_size, page_size));
    if (!record)
        return NULL;
    SCOPED_REENTRY_GUARD;
    struct launch *launch = pool_pop(&launches, &spare_launches);
    if (!launch && !(launch = pool_add(&launches))) {
        ranges_discard(&threads, record);
        ledger_decline();
        return NULL;
    }
    launch->routine = routine;
    launch->argument = argument;
    launch->record = record;
    launch->creation = ledger_capture(BLOCK_THREAD, true);
    launch->detachments = LOAD(&detachments, RELAXED);
    return launch;
}

static void end_launch(struct launch *launch) {
    ledger_release(&launch->creation);
    pool_push(&spare_launches, &launch->link);
}

void threads_abandon(struct launch *launch) {
    ranges_discard(&threads, launch->record);
    end_launch(launch);
}

uint64_t threads_last_serial(void) { return ranges_last_serial(&threads); }

void threads_joined(pthread_t thread, uint64_t last_serial) {
    ranges_remove(&threads, thread, thread + 1, last_serial);
}

void threads_detaching(pthread_t thread) {
    STORE(&detached[ADD(&detachments, 1, RELAXED) % DETACHMENTS_KEPT], thread, RELAXED);
    atomic_thread_fence(memory_order_seq_cst); // with the next one: either side sees the other
    threads_joined(thread, threads_last_serial());
}

static bool may_be_detached(pthread_t thread, uint64_t since) {
    atomic_thread_fence(memory_order_seq_cst);
    uint64_t count = LOAD(&detachments, RELAXED);
    bool found = count - since > DETACHMENTS_KEPT;
    if (found) // too many to tell, so the sample is given up
        ledger_count_dropped_update();
    for (; !found && since < count; since++)
        found = LOAD(&detached[since % DETACHMENTS_KEPT], RELAXED) == thread;
    return found;
}

static NOINLINE void record_start(struct launch *launch) {
    SCOPED_REENTRY_GUARD;
    pthread_t self = libc.pthread_self();
    struct sample *sample = &launch->record->sample;
    // A thread's id is the address of its descriptor, which lies in the top page of its stack.
    sample->address = (char *)round_up(self, page_size) - sample->size;
    ledger_record(NULL, LEDGER_ALLOCATE, sample, &launch->creation);
    ranges_add(&threads, launch->record, self, self + 1);
    if (may_be_detached(self, launch->detachments))
        threads_joined(self, threads_last_serial());
    end_launch(launch);
}

void *threads_start(void *launch) {
    void *(*routine)(void *) = ((struct launch *)launch)->routine;
    void *argument = ((struct launch *)launch)->argument;
    record_start(launch);
    return routine(argument); // a tail call, so no frame of ours stays on the stack
}
