// V8's own sampler of an isolate's heap.
//
// Its interface cannot change the period without dropping every sample, nor say whether it is still
// the one that we started. So this finds the sampler's object, and checks each time that it holds
// the isolate and the period that we gave it.
#pragma once

#include "interface.h"

struct sampler {
    void *isolate, *profiler;
    uint64_t **slot; // where the profiler points to the sampler
    uint64_t period;
};

enum heap_status sampler_start(struct sampler *sampler, void *isolate, uint64_t period);

// False once the program has stopped it. Nothing else may be called then.
bool sampler_is_ours(const struct sampler *sampler);

void sampler_set_period(struct sampler *sampler, uint64_t period);

// Ids count up from 1.
uint64_t sampler_last_id(const struct sampler *sampler);
