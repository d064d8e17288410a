#include "fault_handler.h"

#include "../base/libc.h"
#include "../base/process.h"
#include "fault.h"

typedef void handler_function(int, siginfo_t *, void *);

// The kernel orders these: they are written before the handler that reads them is installed.
static _Atomic(handler_function *) host_handler; // NULL is SIG_DFL
static _Atomic int host_flags;

static void handle(int number, siginfo_t *info, void *context) {
    bool was_sent = info->si_code <= 0;
    if (!was_sent)
        fault_report(guard_check_access(info->si_addr), context);
    handler_function *host = LOAD(&host_handler, RELAXED);
    if (host) {
        host(number, info, context); // a one-argument handler ignores the rest
        return;
    }
    // Returning repeats the access, and the process dies where it would have.
    libc.sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (was_sent)
        libc.raise(number);
}

void fault_handler_install(void) {
    struct sigaction action;
    // The child of vfork has handlers of its own, and our variables are its parent's.
    if (!process_is_self() || libc.sigaction(SIGSEGV, NULL, &action) != 0 ||
        action.sa_sigaction == handle || action.sa_handler == SIG_IGN)
        return;
    STORE(&host_handler, action.sa_sigaction, RELAXED);
    STORE(&host_flags, action.sa_flags, RELAXED);
    // The host's mask and flags stay, so the kernel delivers the signal as the host asked.
    action.sa_sigaction = handle;
    action.sa_flags |= SA_SIGINFO;
    libc.sigaction(SIGSEGV, &action, NULL);
}

void fault_handler_hide(struct sigaction *action) {
    if (action->sa_sigaction == handle) {
        action->sa_sigaction = LOAD(&host_handler, RELAXED);
        action->sa_flags = LOAD(&host_flags, RELAXED);
    }
}
