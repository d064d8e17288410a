#include "threads.h"

#include "../base/libc.h"
#include "../base/table.h"

// A thread can be detached before it has run, so it looks for itself among the latest detached.
enum { DETACHMENTS_KEPT = 256 };

static struct table table;
static _Atomic uint64_t detachments;
static _Atomic pthread_t detached[DETACHMENTS_KEPT];

struct holding *threads_prepare(size_t stack_size, void *(*routine)(void *), void *argument) {
    struct holding *record = holding_draw(round_down(stack_size, page_size));
    if (record) {
        SCOPED_REENTRY_GUARD;
        record->creation = ledger_capture(BLOCK_THREAD, true);
        record->routine = routine;
        record->argument = argument;
        record->detachments = LOAD(&detachments, RELAXED);
    }
    return record;
}

void threads_abandon(struct holding *record) {
    ledger_release(&record->creation);
    holding_destroy(record);
}

void threads_joined(pthread_t thread) {
    struct holding *record = holding_at(table_remove(&table, thread, 0));
    if (record)
        holding_end(record);
}

void threads_detaching(pthread_t thread) {
    STORE(&detached[ADD(&detachments, 1, RELAXED) % DETACHMENTS_KEPT], thread, RELAXED);
    atomic_thread_fence(memory_order_seq_cst); // with the next one: either side sees the other
    threads_joined(thread);
}

static bool was_detached(pthread_t thread, uint64_t since) {
    atomic_thread_fence(memory_order_seq_cst);
    uint64_t count = LOAD(&detachments, RELAXED);
    bool found = count - since > DETACHMENTS_KEPT;
    for (; !found && since < count; since++)
        found = LOAD(&detached[since % DETACHMENTS_KEPT], RELAXED) == thread;
    return found;
}

static NOINLINE void record_start(struct holding *record) {
    SCOPED_REENTRY_GUARD;
    pthread_t self = libc.pthread_self();
    uint64_t since = record->detachments;
    threads_joined(self); // an earlier thread with this id went unseen
    // A thread's id is the address of its descriptor, which lies in the top page of its stack.
    record->sample.address = (char *)round_up(self, page_size) - record->sample.size;
    ledger_record(NULL, LEDGER_ALLOCATE, &record->sample, &record->creation);
    ledger_release(&record->creation);
    if (!table_add(&table, self, record->link.index))
        holding_end(record);
    else if (was_detached(self, since))
        threads_joined(self);
}

void *threads_start(void *record) {
    void *(*routine)(void *) = ((struct holding *)record)->routine;
    void *argument = ((struct holding *)record)->argument;
    record_start(record);
    return routine(argument); // a tail call, so no frame of ours stays on the stack
}
