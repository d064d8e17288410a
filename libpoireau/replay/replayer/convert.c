// Turns addresses into slots, threads into lanes, and the stream into rounds.
#include "blocks.h"
#include "reader.h"
#include "script.h"
#include "support.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define LARGEST_SIZE ((UINT64_C(1) << 48) - 1)
// Lanes may run ahead of each other by this share of the peak, and this many bytes.
enum { DRIFT_DIVISOR = 64, LEAST_DRIFT = 1 << 20, PROGRESS_STEPS = 1000 };

struct thread {
    uint64_t last_record;
    struct block moving; // between the two halves of a realloc
    uint32_t lane;       // plus one
    bool allocates, has_end;
};

static struct thread *threads;
static int output;

static struct {
    uint64_t calls[TRACE_REALLOC_FROM];
    uint64_t records, trusted, live_bytes, peak_live_bytes, unknown_frees;
} totals;

static struct {
    struct step steps[ROUND_STEPS], sorted[ROUND_STEPS];
    uint16_t share_of_step[ROUND_STEPS];
    struct share shares[MOST_LANES];
    uint32_t share_of_lane[MOST_LANES]; // plus one
    bool lane_is_busy[MOST_LANES];
    struct round head;
    uint64_t drift;
} pending;

static void write_round(void) {
    static uint32_t next[MOST_LANES];
    for (uint32_t share = 0, start = 0; share < pending.head.shares; share++) {
        next[share] = start;
        start += pending.shares[share].steps;
    }
    for (uint32_t step = 0; step < pending.head.steps; step++)
        pending.sorted[next[pending.share_of_step[step]]++] = pending.steps[step];
    write_fully(output, &pending.head, sizeof pending.head);
    write_fully(output, pending.shares, pending.head.shares * sizeof *pending.shares);
    write_fully(output, pending.sorted, pending.head.steps * sizeof *pending.sorted);
}

static void end_round(void) {
    pending.head.live_bytes = totals.live_bytes;
    pending.head.progress = totals.records * PROGRESS_STEPS / (totals.trusted + !totals.trusted);
    if (output >= 0 && pending.head.shares)
        write_round();
    for (uint32_t share = 0; share < pending.head.shares; share++) {
        pending.share_of_lane[pending.shares[share].lane] = 0;
        pending.lane_is_busy[pending.shares[share].lane] = !pending.shares[share].is_last;
    }
    pending.head.shares = pending.head.steps = 0;
    pending.drift = 0;
    slots_recycle();
}

// Lane 0 is the player's main thread, which glibc gives another kind of arena.
static uint32_t free_lane(void) {
    for (int attempt = 0; attempt < 2; attempt++, end_round())
        for (uint32_t lane = 0; lane < MOST_LANES; lane++)
            if (!pending.lane_is_busy[lane]) {
                pending.lane_is_busy[lane] = true;
                return lane;
            }
    fail("it has over 4,096 threads at once");
}

static uint32_t share_of(struct thread *thread) {
    if (!thread->lane)
        thread->lane = free_lane() + 1;
    uint32_t *share = &pending.share_of_lane[thread->lane - 1];
    if (!*share) {
        pending.shares[pending.head.shares] = (struct share){(uint16_t)(thread->lane - 1)};
        *share = ++pending.head.shares;
    }
    return *share - 1;
}

static void add_step(struct thread *thread, struct step step) {
    uint32_t share = share_of(thread);
    pending.shares[share].steps++;
    pending.share_of_step[pending.head.steps] = (uint16_t)share;
    pending.steps[pending.head.steps++] = step;
    pending.drift += step.size;
}

static uint32_t let_go(struct block block) {
    totals.live_bytes -= block.size;
    if (block.slot)
        slots_return(block.slot);
    return block.slot;
}

static void allocate(struct thread *thread, const struct trace_call *call, struct block old) {
    struct step step = {let_go(old), .size = call->size, .kind = call->kind};
    struct block stale = blocks_take(call->address); // freed by a function that we do not see
    if (stale.slot)
        add_step(thread, (struct step){let_go(stale), .kind = TRACE_FREE});
    step.alignment_log = call->alignment > 8 ? 64 - __builtin_clzll(call->alignment - 1) : 3;
    step.to = slots_new();
    blocks_put((struct block){call->address, call->size, step.to});
    totals.live_bytes += call->size;
    if (totals.live_bytes > totals.peak_live_bytes)
        totals.peak_live_bytes = totals.live_bytes;
    add_step(thread, step);
}

static void convert_call(struct thread *thread, const struct trace_call *call) {
    struct block old = {0};
    if (call->size > LARGEST_SIZE && call->address)
        fail("it has a block of over 256 TiB");
    if (call->kind == TRACE_THREAD_END)
        return;
    if (call->kind == TRACE_REALLOC_FROM) {
        thread->moving = blocks_take(call->address);
        return;
    }
    totals.calls[call->kind]++;
    if (call->kind == TRACE_FREE && call->address) {
        old = blocks_take(call->address);
        totals.unknown_frees += !old.slot;
    } else if (call->kind == TRACE_REALLOC) {
        old = thread->moving;
        thread->moving = (struct block){0};
    }
    if (call->kind != TRACE_FREE && call->address)
        allocate(thread, call, old);
    else if (old.slot && call->size) // a realloc that failed
        blocks_put(old);
    else if (old.slot)
        add_step(thread, (struct step){let_go(old), .kind = TRACE_FREE});
}

static bool round_is_full(void) {
    uint64_t allowed = LEAST_DRIFT + totals.peak_live_bytes / DRIFT_DIVISOR;
    return pending.head.steps >= ROUND_STEPS - 2 || pending.drift > allowed;
}

// An idle thread keeps its arena from the next. One that only frees may have come too late for its
// end to be seen, since libc frees after the destructors have run.
static bool stays_idle(const struct thread *thread) {
    static uint32_t idle;
    return thread->allocates && !thread->has_end && idle++ < MOST_LANES / 2;
}

static void summarize(const struct reader *survey) {
    printf("end %d\nstopped_by %u\nthreads %u\nslots %u\n", survey->end, survey->header.stopped_by,
           survey->threads, slots_needed());
    printf("peak_live_bytes %" PRIu64 "\nfinal_live_bytes %" PRIu64 "\nunknown_frees %" PRIu64
           "\ncalls",
           totals.peak_live_bytes, totals.live_bytes, totals.unknown_frees);
    for (unsigned kind = TRACE_FREE; kind < TRACE_REALLOC_FROM; kind++)
        printf(" %" PRIu64, totals.calls[kind]);
    printf("\n");
}

// A first pass finds how much of the trace is sound, and where each thread ends.
void convert(const char *path, int descriptor) {
    struct trace_call call;
    struct reader *survey = reader_open(path);
    output = descriptor;
    threads = reserve(MOST_THREADS * sizeof *threads);
    while (reader_next(survey, &call)) {
        struct thread *thread = &threads[call.thread];
        thread->last_record = survey->records;
        thread->allocates |= trace_has_size(call.kind);
        thread->has_end |=
            call.kind == TRACE_THREAD_END || survey->header.version == TRACE_WITHOUT_THREAD_ENDS;
    }
    totals.trusted = survey->trusted;
    struct reader *reader = reader_open(path);
    while (totals.records < totals.trusted && reader_next(reader, &call)) {
        struct thread *thread = &threads[call.thread];
        share_of(thread);
        convert_call(thread, &call);
        if (++totals.records == thread->last_record && thread->lane > 1 && !stays_idle(thread))
            pending.shares[share_of(thread)].is_last = true;
        if (round_is_full())
            end_round();
    }
    end_round();
    if (output < 0)
        summarize(survey);
}
