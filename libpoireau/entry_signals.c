// In guard mode our SIGSEGV handler stays in front of the host's, and the host sees only its own.
// Each call is made as asked, and what it installed is then wrapped.
#include "fault.h"
#include "next.h"
#include "process.h"
#include "settings.h"

#include <signal.h>

static bool is_wrapped(int number) {
    bool wrapped = number == SIGSEGV && process_ready() && settings.guard;
    next_resolve();
    return wrapped;
}

ENTRY(int, sigaction, int number, const struct sigaction *action, struct sigaction *old) {
    if (!is_wrapped(number))
        return NEXT(sigaction)(number, action, old);
    int result = NEXT(sigaction)(number, action, old);
    if (result == 0 && old)
        fault_unwrap(old);
    fault_catch();
    return result;
}

static sighandler_t set_handler(int number, sighandler_t handler, enum next_index index) {
    bool wrapped = is_wrapped(number);
    struct sigaction old = {.sa_handler =
                                ((__typeof__(&signal))next_functions[index])(number, handler)};
    if (wrapped) {
        fault_unwrap(&old);
        fault_catch();
    }
    return old.sa_handler;
}

#define DEFINE_SIGNAL(name) \
    ENTRY(sighandler_t, name, int number, sighandler_t handler) { \
        return set_handler(number, handler, NEXT_##name); \
    }

SIGNAL_FUNCTIONS(DEFINE_SIGNAL)
