#include "mappings.h"

#include "../base/libc.h"
#include "../sampling/period.h"
#include "ranges.h"
#include "sources.h"

static struct ranges mappings = {.pool.item_size = sizeof(struct range)};

uint64_t mappings_last_serial(void) { return ranges_last_serial(&mappings); }

void mappings_remove(void *address, size_t length, uint64_t last_serial) {
    uintptr_t start = (uintptr_t)address, end = start + round_up(length, page_size);
    if (start < end && start % page_size == 0) // else the kernel refuses
        ranges_remove(&mappings, start, end, last_serial);
}

void mappings_add(void *address, size_t length, bool may_sample) {
    length = round_up(length, page_size);
    struct range *range = may_sample ? ranges_draw(&mappings, length) : NULL;
    if (!range) {
        mappings_remove(address, length, mappings_last_serial());
        return;
    }
    SCOPED_CALL(call, BLOCK_MAPPING);
    call.period_class = period_class(length);
    range->sample.address = address;
    sources_note(address, length, true);
    ledger_record(NULL, LEDGER_ALLOCATE, &range->sample, &call);
    ranges_add(&mappings, range, (uintptr_t)address, (uintptr_t)address + length);
}
