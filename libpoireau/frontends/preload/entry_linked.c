// Lets a sampler that is linked into the program write to our ledger.
#include "../../base/settings.h"
#include "../../core/lifecycle.h"
#include "../../core/reports.h"
#include "../../ledger/ledger.h"
#include "start.h"

EXPORT const struct reports *poireau_reports_interface(unsigned interface) {
    start_library();
    if (interface != REPORTS_INTERFACE || !lifecycle_ready())
        return NULL;
    if (!settings.guard) // a diverted block could not give way to the pool that is made of it
        lifecycle_stop_diverting();
    ledger_set_flag(LEDGER_BYPASSED, false);
    return &reports;
}
