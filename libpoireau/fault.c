#include "fault.h"

#include "guard.h"
#include "ledger.h"
#include "next.h"
#include "probes.h"
#include "process.h"
#include "store.h"
#include "system.h"
#include "text.h"

#include <errno.h>
#include <ucontext.h>

// A private ledger dies with the process, so a watcher gets this long to read the fault.
#define LINGER_NANOSECONDS 300000000

enum { MOST_REPORTS = 16 }; // a host's handler may resume and fault for ever

typedef void handler_function(int, siginfo_t *, void *);

static _Atomic(handler_function *) host_handler; // NULL is SIG_DFL
static _Atomic int host_flags;
static _Atomic unsigned reports;

static void print_note(enum fault_kind kind, const char *address, const struct sample *sample) {
    static const char *const names[] = {"",          "use-after-free", "overflow",
                                        "underflow", "double-free",    "invalid-free"};
    char line[256];
    struct text text = TEXT_IN(line);
    bool before = address < sample->address;
    text_add(&text, "libpoireau: heap ");
    text_add(&text, names[kind]);
    text_add(&text, before ? " at offset -" : " at offset ");
    text_add_number(&text, (size_t)(before ? sample->address - address : address - sample->address),
                    10);
    text_add(&text, " of a ");
    text_add_number(&text, sample->size, 10);
    text_add(&text, "-byte block at 0x");
    text_add_number(&text, (uintptr_t)sample->address, 16);
    text_add(&text, " in process ");
    text_add_number(&text, process.id, 10);
    text_add(&text, store_is_file() ? "; `poireau report` on its ledger has the stacks\n"
                                    : "; set POIREAU_LEDGER_DIR to keep the stacks\n");
    system_say(line, text.length);
}

void fault_report(enum fault_kind kind, const void *address, const struct block *block,
                  uintptr_t instruction) {
    unsigned earlier = reports++;
    if (earlier >= MOST_REPORTS || !process_ready())
        return;
    process_depth++;
    ledger_fault(kind, address, block, instruction);
    probe_fault(kind, address, &block->sample);
    print_note(kind, address, &block->sample);
    if (earlier == 0 && !store_is_file())
        system_sleep(LINGER_NANOSECONDS);
    process_depth--;
}

static uintptr_t faulting_instruction(const ucontext_t *context) {
#if defined(__x86_64__)
    return (uintptr_t)context->uc_mcontext.gregs[REG_RIP];
#elif defined(__aarch64__)
    return context->uc_mcontext.pc;
#else
    return 1;
#endif
}

static void explain(const char *address, const ucontext_t *context) {
    const struct block *block = guard_owner(address);
    if (!block)
        return;
    const char *start = block->sample.address;
    if (block->guard == QUARANTINED)
        fault_report(FAULT_USE_AFTER_FREE, address, block, faulting_instruction(context));
    else if (address < start || address >= start + block->usable) // else the host's own mprotect
        fault_report(address < start ? FAULT_UNDERFLOW : FAULT_OVERFLOW, address, block,
                     faulting_instruction(context));
}

static void handle(int number, siginfo_t *info, void *context) {
    bool sent = info->si_code <= 0;
    if (!sent)
        explain(info->si_addr, context);
    handler_function *host = host_handler;
    if (host) {
        host(number, info, context); // a one-argument handler ignores the rest
        return;
    }
    // Returning repeats the access, and the process dies where it would have.
    int saved = errno;
    NEXT(sigaction)(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (sent)
        (void)raise(number);
    errno = saved;
}

void fault_catch(void) {
    struct sigaction action;
    if (NEXT(sigaction)(SIGSEGV, NULL, &action) != 0 || action.sa_sigaction == handle ||
        action.sa_handler == SIG_IGN)
        return;
    host_handler = action.sa_sigaction;
    host_flags = action.sa_flags;
    // The host's mask and flags stay, so the kernel delivers the signal as the host asked.
    action.sa_sigaction = handle;
    action.sa_flags |= SA_SIGINFO;
    NEXT(sigaction)(SIGSEGV, &action, NULL);
}

void fault_unwrap(struct sigaction *action) {
    if (action->sa_sigaction == handle) {
        action->sa_sigaction = host_handler;
        action->sa_flags = host_flags;
    }
}
