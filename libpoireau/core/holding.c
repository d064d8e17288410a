#include "holding.h"

#include "../base/settings.h"
#include "../sampling/exponential.h"
#include "../sampling/period.h"
#include "lifecycle.h"

// Untouched address space costs the host nothing, so its records must stay few.
#define SHORTEST_PERIOD (256 * KIB)

static struct pool pool = {.item_size = sizeof(struct holding)};
static pool_list spare;
static _Atomic uint64_t draws;

struct holding *holding_create(void) {
    struct holding *holding = pool_pop(&pool, &spare);
    return holding ? holding : pool_add(&pool);
}

void holding_destroy(struct holding *holding) {
    STORE(&holding->end, 0, RELAXED);
    pool_push(&spare, &holding->link);
}

struct holding *holding_at(uint32_t index) {
    return index ? pool_at(&pool, index) : NULL;
}

uint32_t holding_count(void) { return LOAD(&pool.count, RELAXED); }

struct holding *holding_draw(size_t size) {
    if (!size || reentry_depth > 0 || !lifecycle_ready() || !settings.mappings ||
        period_chosen() == PERIOD_DETACHED)
        return NULL;
    uint64_t period = larger(period_now(), SHORTEST_PERIOD);
    uint64_t seed = settings.seed ? settings.seed : process.image;
    uint64_t random = hash_step(hash_step(hash_step(0, ADD(&draws, 1, RELAXED)), seed), 0);
    if (exponential_gap(random, period) > size)
        return NULL;
    struct holding *holding = holding_create();
    if (holding) {
        holding->sample.size = size;
        holding->sample.weight = larger(exponential_weight(size, period), size);
        holding->sample.period = period;
    }
    return holding;
}

void holding_end(struct holding *holding) {
    if (lifecycle_ready()) {
        SCOPED_REENTRY_GUARD;
        ledger_end_sample(&holding->sample);
    }
    holding_destroy(holding);
}
