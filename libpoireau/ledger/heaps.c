#include "heaps.h"

#include "../base/system.h"
#include "state.h"

_Static_assert((int)HEAPS_END <= LEDGER_MOST_HEAPS, "each heap has an entry");

static _Atomic int exhaustion_status[HEAPS_END];

struct ledger_heap *heaps_entry(enum collected_heap heap) {
    if (!ledger_state)
        return NULL;
    return (struct ledger_heap *)store_at(&ledger_state->store, LEDGER_HEAPS_OFFSET) + heap;
}

void heaps_note_exhaustion(enum collected_heap heap) {
    if (ledger_state)
        STORE(&heaps_entry(heap)->exhausted, system_time(), RELAXED);
}

void heaps_set_exhaustion_status(enum collected_heap heap, int status) {
    STORE(&exhaustion_status[heap], status, RELAXED);
}

void heaps_note_exit(int status) {
    for (enum collected_heap heap = HEAP_JAVA; ledger_state && status && heap < HEAPS_END; heap++)
        if (status == LOAD(&exhaustion_status[heap], RELAXED) &&
            LOAD(&heaps_entry(heap)->status, RELAXED) != HEAP_ABSENT)
            heaps_note_exhaustion(heap);
}
