// The library's side of runtimes/agent.h.
#include "../base/settings.h"
#include "../base/system.h"
#include "../ledger/heaps.h"
#include "../runtimes/runtimes.h"
#include "../runtimes/v8/v8.h"
#include "../sampling/exponential.h"
#include "../sampling/period.h"
#include "lifecycle.h"
#include "sample.h"

// A runtime's sampler is too slow for less.
#define SHORTEST_PERIOD KIB

struct heap_sample {
    struct pool_link link;
    struct sample sample;
    enum collected_heap heap;
};

static struct pool pool = {.item_size = sizeof(struct heap_sample)};
static pool_list spare;
static _Atomic uint64_t live_bytes[HEAPS_END], answered[HEAPS_END];

static void begin_own_work(void) { reentry_depth++; }

static void end_own_work(void) { reentry_depth--; }

// Without a ledger, writes go where nobody reads them.
static struct ledger_heap *entry(enum collected_heap heap) {
    static struct ledger_heap unread;
    struct ledger_heap *found = lifecycle_ready() ? heaps_entry(heap) : NULL;
    return found ? found : &unread;
}

static void count_own_bytes(enum collected_heap heap, int64_t change) {
    ADD(&entry(heap)->own_bytes, change, RELAXED);
}

static void show_status(enum collected_heap heap, enum heap_status status) {
    uint64_t never = 0;
    if (status == HEAP_SAMPLED)
        CAS(&entry(heap)->since, &never, system_time(), RELAXED);
    STORE(&entry(heap)->status, status, RELAXED);
}

static void add_to_limit(enum collected_heap heap, int64_t change) {
    ADD(&entry(heap)->limit, change, RELAXED);
}

static uint64_t review_period(enum collected_heap heap, uint64_t nanoseconds) {
    uint64_t period = lifecycle_ready() ? sample_review_period() : 0;
    if (!period)
        return 0;
    if (period_chosen() == PERIOD_AUTO)
        period =
            period_review_collected(system_time(), nanoseconds, LOAD(&live_bytes[heap], RELAXED));
    period = larger(period, SHORTEST_PERIOD);
    STORE(&entry(heap)->period, period, RELAXED);
    return period;
}

static struct heap_sample *begin_sample(enum collected_heap heap, const struct heap_birth *birth) {
    if (!birth->size || !birth->period || !lifecycle_ready())
        return NULL;
    struct heap_sample *begun = pool_pop(&pool, &spare);
    if (!begun && !(begun = pool_add(&pool))) {
        ledger_decline();
        return NULL;
    }
    struct sample *sample = &begun->sample;
    begun->heap = heap;
    sample->address = NULL;
    sample->size = birth->size;
    sample->period = birth->period;
    sample->weight = exponential_weight(birth->size, birth->period);
    ADD(&live_bytes[heap], sample->weight, RELAXED);
    struct capture capture =
        ledger_capture_given((enum block_kind)heap, &birth->stack, birth->time);
    ledger_record(NULL, LEDGER_ALLOCATE, sample, &capture);
    ledger_release(&capture);
    return begun;
}

static uint64_t sample_id(const struct heap_sample *sample) { return sample->sample.id; }

static void settle_sample(struct heap_sample *sample) {
    if (lifecycle_ready())
        ledger_settle(&sample->sample);
}

static void end_sample(struct heap_sample *sample) {
    if (lifecycle_ready())
        ledger_end_sample(&sample->sample);
    SUBTRACT(&live_bytes[sample->heap], sample->sample.weight, RELAXED);
    pool_push(&spare, &sample->link);
}

static void count_collection(enum collected_heap heap, uint64_t began) {
    raise_to(&entry(heap)->settled, began);
    ADD(&entry(heap)->collections, 1, RELEASE); // for the analyzer
}

static uint64_t request(enum collected_heap heap) {
    uint64_t asked = LOAD(&entry(heap)->request, RELAXED);
    return asked == LOAD(&answered[heap], RELAXED) ? 0 : asked;
}

static void answer(enum collected_heap heap, uint64_t asked, const char *text, uint64_t length) {
    STORE(&answered[heap], asked, RELAXED);
    STORE(&entry(heap)->answer, (uintptr_t)text, RELAXED);
    STORE(&entry(heap)->answer_length, text ? length : 0, RELAXED);
    STORE(&entry(heap)->answered, asked, RELEASE); // for the analyzer
}

EXPORT const struct agent_interface *poireau_agent_interface(unsigned interface) {
    static const struct agent_interface functions = {
        .add_runtime = runtimes_add,
        .name_v8_frames = v8_set_namer,
        .begin_own_work = begin_own_work,
        .end_own_work = end_own_work,
        .count_own_bytes = count_own_bytes,
        .show_status = show_status,
        .add_to_limit = add_to_limit,
        .review_period = review_period,
        .begin_sample = begin_sample,
        .sample_id = sample_id,
        .settle_sample = settle_sample,
        .end_sample = end_sample,
        .count_collection = count_collection,
        .note_exhaustion = heaps_note_exhaustion,
        .set_exhaustion_status = heaps_set_exhaustion_status,
        .request = request,
        .answer = answer,
    };
    return interface == AGENT_INTERFACE && lifecycle_ready() ? &functions : NULL;
}
