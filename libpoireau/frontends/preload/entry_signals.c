// In guard mode our SIGSEGV handler stays in front of the host's, and the host sees only its own.
// Each call is made as asked, and what it installed is then wrapped.
#include "../../base/settings.h"
#include "../../core/fault_handler.h"
#include "../../core/lifecycle.h"
#include "next.h"
#include "start.h"

#include <signal.h>

static bool is_wrapped(int number) {
    start_library();
    return number == SIGSEGV && settings.guard && lifecycle_ready();
}

ENTRY(int, sigaction, int number, const struct sigaction *action, struct sigaction *old) {
    if (!is_wrapped(number))
        return NEXT(sigaction)(number, action, old);
    int result = NEXT(sigaction)(number, action, old);
    if (result == 0 && old)
        fault_handler_hide(old);
    fault_handler_install();
    return result;
}

static sighandler_t set_handler(int number, sighandler_t handler, enum next_index index) {
    bool wrapped = is_wrapped(number);
    struct sigaction old = {.sa_handler =
                                ((__typeof__(&signal))next_functions[index])(number, handler)};
    if (wrapped) {
        fault_handler_hide(&old);
        fault_handler_install();
    }
    return old.sa_handler;
}

#define DEFINE_SIGNAL(name) \
    ENTRY(sighandler_t, name, int number, sighandler_t handler) { \
        return set_handler(number, handler, NEXT_##name); \
    }

SIGNAL_FUNCTIONS(DEFINE_SIGNAL)
