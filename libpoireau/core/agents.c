// The library's side of runtimes/agent.h.
#include "../base/process.h"
#include "../runtimes/agent.h"
#include "../runtimes/runtimes.h"
#include "lifecycle.h"

static void begin_own_work(void) { reentry_depth++; }

static void end_own_work(void) { reentry_depth--; }

EXPORT const struct agent_interface *poireau_agent_interface(unsigned interface) {
    static const struct agent_interface functions = {runtimes_add, begin_own_work, end_own_work};
    return interface == AGENT_INTERFACE && lifecycle_ready() ? &functions : NULL;
}
