#include "sampler.h"

#include "exponential.h"
#include "process.h"
#include "settings.h"
#include "xoshiro.h"

THREAD_LOCAL uint64_t sampler_countdown;

static THREAD_LOCAL struct {
    struct xoshiro generator;
    uint64_t image; // the process image that seeded it
    bool has_gap;   // false: the countdown ran out only because it started at zero
} thread;

uint64_t sampler_random(void) { return xoshiro_next(&thread.generator); }

static uint64_t draw_gap(void) { return exponential_gap(sampler_random(), settings.period); }

void sampler_restart(void) {
    thread.has_gap = false;
    sampler_countdown = 0;
}

bool sampler_confirm(size_t size) {
    if (process_depth > 0 || !process_ready()) {
        sampler_restart();
        return false;
    }
    if (thread.image != process.image) {
        xoshiro_seed(&thread.generator, process_thread_seed());
        thread.image = process.image;
    }
    if (!thread.has_gap) {
        thread.has_gap = true;
        uint64_t gap = draw_gap();
        if (gap > size) {
            sampler_countdown = gap - size;
            return false;
        }
    }
    sampler_countdown = draw_gap();
    return true;
}
