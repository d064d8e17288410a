#include "reports.h"

#include "../heap/owned.h"
#include "mappings.h"
#include "sample.h"
#include "sources.h"

// A diverted block must stay registered until the preloaded `free` sees it.
static bool is_diverted(const void *address) {
    const struct block *block = owned_find(address);
    return block && block->slot.start;
}

static struct block *take(const void *address) {
    return !address || is_diverted(address) ? NULL : owned_take(address);
}

static void freeing(void *address) {
    struct block *block = take(address);
    if (block)
        record_death(block);
}

static void end_sources_of(const void *address) {
    for (struct source source; (source = sources_take(address)).start;) {
        // It may have been freed since, and another block have its address.
        const struct block *block = source.is_mapping ? NULL : owned_find(source.start);
        if (source.is_mapping)
            mappings_remove(source.start, source.size, mappings_last_serial());
        else if (block && block->sample.size == source.size)
            freeing(source.start);
    }
}

static struct draw draw_for(const void *address, size_t size) {
    struct draw draw = address && sampler_expired(size) ? sample_draw(size) : (struct draw){0};
    return draw.weight && !is_diverted(address) ? draw : (struct draw){0};
}

static NOINLINE void record(void *address, size_t size, struct draw draw) {
    SCOPED_CALL(call, BLOCK_MALLOC);
    record_birth(&(struct birth){sample_track(address), size, draw}, &call);
}

// Returns whether it is a sample.
static bool report(void *address, size_t size) {
    end_sources_of(address);
    struct draw draw = draw_for(address, size);
    if (draw.weight)
        record(address, size, draw);
    return draw.weight;
}

static void allocated(void *address, size_t size) { report(address, size); }

// The sample leaves the table first, since another thread may be given its address during the call.
static void begin(struct reported_call *call, void *old) {
    *call = (struct reported_call){&reports, old, take(old), sampler_countdown};
    sampler_countdown = UINT64_MAX;
    reentry_depth++;
}

static void end(struct reported_call *call, void *address, size_t size) {
    reentry_depth--;
    sampler_countdown = call->countdown;
    struct block *from = call->sample;
    if (!address) {
        if (from && (size == 0 || !owned_add(from))) // a resize to nothing frees the block
            record_death(from);
    } else if (!call->old) {
        if (report(address, size)) {
            // The thread's next report, which may be of a block inside this one, must reach us.
            sources_note(address, size, false);
            sampler_restart();
        }
    } else {
        struct draw draw = draw_for(address, size);
        if (!from && !draw.weight)
            return;
        SCOPED_RESIZE(capture, draw.weight != 0);
        struct birth birth = {draw.weight ? sample_track(address) : NULL, size, draw};
        record_resize(&(struct resize){from, call->old, address, 0, birth}, &capture);
    }
}

const struct reports reports = {allocated, freeing, begin, end};
