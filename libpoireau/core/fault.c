#include "fault.h"

#include "../base/libc.h"
#include "../base/process.h"
#include "../base/system.h"
#include "../base/text.h"
#include "../ledger/ledger.h"
#include "../ledger/probes.h"
#include "lifecycle.h"

// A private ledger dies with the process, so a watcher gets this long to read the fault.
#define LINGER_NANOSECONDS 300000000

enum { MOST_REPORTS = 16 }; // a host's handler may resume and fault for ever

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
    text_add(&text, ledger_is_file() ? "; `poireau report` on its ledger has the stacks\n"
                                     : "; set POIREAU_LEDGER_DIR to keep the stacks\n");
    system_say(line, text.length);
}

void fault_report(struct damage damage, const ucontext_t *interrupted) {
    unsigned earlier = damage.kind ? ADD(&reports, 1, RELAXED) : MOST_REPORTS;
    if (earlier >= MOST_REPORTS || !lifecycle_ready())
        return;
    SCOPED_REENTRY_GUARD;
    ledger_fault(damage, interrupted);
    probe_fault(damage.kind, damage.address, &damage.block->sample);
    print_note(damage.kind, damage.address, &damage.block->sample);
    if (earlier == 0 && !ledger_is_file())
        system_sleep(LINGER_NANOSECONDS);
}

void fault_abort_on(struct damage damage) {
    fault_report(damage, NULL);
    if (damage.kind)
        libc.abort();
}
