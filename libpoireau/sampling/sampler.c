#include "sampler.h"

#include "../base/process.h"
#include "exponential.h"
#include "period.h"
#include "xoshiro.h"

THREAD_LOCAL uint64_t sampler_countdown;

static THREAD_LOCAL struct {
    struct xoshiro generator;
    uint64_t image;  // the process image that seeded it
    uint64_t period; // that the gap was drawn with; 0: there is no gap
    uint64_t beyond; // the part of the gap that the countdown does not cover
    uint64_t draws;
} thread;

static uint64_t image_seed;
static _Atomic uint64_t threads_seeded;

void sampler_seed(uint64_t seed) { image_seed = seed; }

uint64_t sampler_random(void) { return xoshiro_next(&thread.generator); }

uint64_t sampler_position(void) { return thread.draws * GOLDEN + sampler_countdown; }

void sampler_restart(void) {
    thread.period = 0;
    sampler_countdown = 0;
}

void sampler_pause(void) {
    thread.period = 0;
    sampler_countdown = period_recheck_bytes();
}

static uint64_t draw_gap(uint64_t period) {
    thread.period = period;
    return exponential_gap(sampler_random(), period);
}

struct draw sampler_draw(size_t size, uint64_t period) {
    if (thread.image != process.image) {
        xoshiro_seed(&thread.generator, hash_step(image_seed, ADD(&threads_seeded, 1, RELAXED)));
        thread.image = process.image;
    }
    thread.draws++;
    size_t overshoot = smaller(-sampler_countdown, size);
    if (!thread.period) {
        thread.beyond = draw_gap(period);
        overshoot = size;
    }
    struct draw draw = {.period = thread.period};
    if (thread.beyond <= overshoot && size > 0)
        draw.weight = exponential_weight(size, draw.period);
    uint64_t gap =
        draw.weight || draw.period != period ? draw_gap(period) : thread.beyond - overshoot;
    sampler_countdown = smaller(gap, period_recheck_bytes());
    thread.beyond = gap - sampler_countdown;
    return draw;
}

// A weight is the size over the chance, so the ratio of the weights is that of the chances.
struct draw sampler_thin(struct draw draw, size_t size, uint64_t period) {
    uint64_t weight = exponential_weight(size, period);
    bool is_kept = (uint64_t)((uint128)sampler_random() * weight >> 64) < draw.weight;
    return (struct draw){.weight = is_kept ? weight : 0, .period = period};
}
