#include "sampler.h"

enum { MOST_FRAMES = 129 }; // one more than a walk takes, so that it sees when a stack is cut
enum { MOST_WORDS = 64, ISOLATE_WORD = 0, LAST_ID_WORD = 2, OBSERVER_WORD = 4 };

// An odd period is unlike any pointer, count or period of the program's own.
static uint64_t marked(uint64_t period) { return larger(period, KIB) | 1; }

// Returns how many words held the period.
static size_t replace_period(const struct sampler *sampler, uint64_t period) {
    uint64_t *words = *sampler->slot;
    size_t count = 0, length = smaller(malloc_usable_size(words) / sizeof *words, MOST_WORDS);
    // The first two are its observer's. The words before and after may be counts.
    for (size_t i = OBSERVER_WORD; i < length && count < 2; i++)
        if (words[i] == sampler->period) {
            words[i] = period;
            count++;
        }
    return count;
}

bool sampler_is_ours(const struct sampler *sampler) {
    return sampler->slot && *sampler->slot &&
           (*sampler->slot)[ISOLATE_WORD] == (uintptr_t)sampler->isolate &&
           replace_period(sampler, sampler->period) == 2;
}

enum heap_status sampler_start(struct sampler *sampler, void *isolate, uint64_t period) {
    uint64_t **profiler = v8_heap_profiler(isolate), *before[MOST_WORDS];
    size_t length = smaller(malloc_usable_size(profiler) / sizeof *profiler, MOST_WORDS);
    memcpy(before, profiler, length * sizeof *profiler);
    *sampler = (struct sampler){isolate, profiler, NULL, marked(period)};
    if (!v8_start_sampling(profiler, sampler->period, MOST_FRAMES, 0))
        return HEAP_TAKEN;
    size_t changes = 0;
    for (size_t i = 0; i < length; i++)
        if (profiler[i] != before[i] && ++changes && !before[i])
            sampler->slot = &profiler[i];
    if (changes == 1 && sampler_is_ours(sampler) && sampler_last_id(sampler) == 0)
        return HEAP_SAMPLED;
    sampler->slot = NULL;
    v8_stop_sampling(profiler);
    return HEAP_UNSUPPORTED;
}

void sampler_set_period(struct sampler *sampler, uint64_t period) {
    replace_period(sampler, marked(period));
    sampler->period = marked(period);
}

uint64_t sampler_last_id(const struct sampler *sampler) { return (*sampler->slot)[LAST_ID_WORD]; }
