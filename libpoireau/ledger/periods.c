#include "periods.h"

#include "../base/settings.h"
#include "../base/system.h"
#include "../sampling/period.h"
#include "format.h"
#include "state.h"

_Static_assert((int)PERIOD_CLASSES == LEDGER_PERIOD_CLASSES, "the ledger has a row for each");
_Static_assert(LARGEST_PERIOD == UINT64_C(1) << (LEDGER_PERIOD_POWERS - 1), "and a place for each");

void periods_show(void) {
    if (!ledger_state)
        return;
    struct ledger_periods *shown =
        (void *)((char *)ledger_state->store.header + LEDGER_PERIODS_OFFSET);
    for (unsigned class = 0; class < PERIOD_CLASSES; class ++) {
        uint64_t period = period_of(class);
        if (LOAD(&shown->now[class], RELAXED) == period)
            continue;
        // Others can write to the file, so the old value is clamped.
        uint64_t old = smaller(EXCHANGE(&shown->now[class], period, RELAXED), LARGEST_PERIOD);
        if (old)
            STORE(&shown->ended[class][floor_log2(2 * old - 1)], system_time(), RELAXED);
    }
}
