#include "lifecycle.h"

#include "../base/libc.h"
#include "../base/process.h"
#include "../base/settings.h"
#include "../base/system.h"
#include "../heap/owned.h"
#include "../heap/window.h"
#include "../ledger/heaps.h"
#include "../ledger/ledger.h"
#include "../ledger/probes.h"
#include "../sampling/period.h"
#include "../sampling/sampler.h"
#include "../stacks/modules.h"
#include "../runtimes/runtimes.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif

// The thread that moves a stage to STARTING writes all that belongs to it, and then releases it as
// RUNNING. Meanwhile the others do not wait, and do not sample.
enum stage { UNSTARTED, STARTING, RUNNING };

enum { NO_SUCH_ADVICE = -1 };

#define LOW_ADDRESSES (256 * GIB)

static struct {
    _Atomic enum stage library_stage;
    // In a page that the kernel zeroes in a child, so that even _Fork and raw clone are noticed.
    _Atomic enum stage *image_stage;
    bool kernel_wipes; // since Linux 4.14
    bool begins_at_fork;
    uint64_t seed;
    _Atomic int noted_status;
    _Atomic uint64_t exited_image; // a static program's `exit` ends in its wrapped `_exit`
    atomic_bool is_diverting;
} life;

static bool claim(_Atomic enum stage *stage) {
    enum stage expected = UNSTARTED;
    return CAS(stage, &expected, STARTING, RELAXED);
}

// The tracked heap keeps freed address space, which is free only when nobody counts it.
static bool address_space_is_counted(void) {
    char overcommit[4];
    system_read_file("/proc/sys/vm/overcommit_memory", overcommit, sizeof overcommit);
    return overcommit[0] == '2' || system_limit(RLIMIT_AS) != RLIM_INFINITY ||
           system_limit(RLIMIT_DATA) != RLIM_INFINITY;
}

static bool should_divert(struct host_allocator allocator) {
    if (settings.guard)
        return allocator.accepts_guards;
    return settings.divert && allocator.accepts_diverting && !address_space_is_counted();
}

// Otherwise a child begins at its first allocation, and one that only execs or exits pays nothing.
// A file is made while the child has its parent's rights, and can still count a failure in the
// parent's ledger; but not if an exec would go unheard, and leave the file behind. A sampler that
// is linked in hears of no vfork, so later it could not tell which child it is in.
static bool must_begin_at_fork(struct host_allocator allocator) {
    return !allocator.hides_exits && (*settings.ledger_directory || allocator.only_reports);
}

void lifecycle_start(struct host_allocator allocator) {
    if (!claim(&life.library_stage) || !(life.image_stage = system_map_anywhere(page_size)))
        return;
    settings_read();
    if (allocator.only_reports && settings.guard) {
        settings_warn("POIREAU_GUARD", "a sampler that is linked in cannot move blocks");
        settings.guard = false;
    }
    life.begins_at_fork = must_begin_at_fork(allocator);
    period_choose(settings.period);
    // An emulator may accept all advice and follow none.
    life.kernel_wipes = system_advise((void *)life.image_stage, page_size, MADV_WIPEONFORK) == 0 &&
                        system_advise((void *)life.image_stage, page_size, NO_SUCH_ADVICE) != 0;
    life.seed = process_begin_image(system_random() ^ (uintptr_t)life.image_stage);
    window_choose(allocator.needs_low_addresses ? LOW_ADDRESSES : (uintptr_t)life.image_stage,
                  life.seed);
    sampler_seed(settings.seed ? settings.seed : life.seed);
    STORE(&life.is_diverting, should_divert(allocator), RELAXED);
    modules_start();
    runtimes_start();
    ledger_begin((settings.stacks ? 0 : LEDGER_NO_STACKS) | (settings.guard ? LEDGER_GUARDED : 0) |
                 (lifecycle_diverting() ? 0 : LEDGER_UNDIVERTED) |
                 (allocator.is_bypassed ? LEDGER_BYPASSED : 0));
    owned_start(settings.guard);
    STORE(life.image_stage, RUNNING, RELEASE);
    STORE(&life.library_stage, RUNNING, RELEASE);
}

static bool begin_child(void) {
    if (!claim(life.image_stage))
        return false;
    sampler_seed(life.seed = process_begin_image(life.seed));
    period_begin_child(process.started);
    ledger_begin(0);
    STORE(life.image_stage, RUNNING, RELEASE);
    return true;
}

bool lifecycle_ready(void) {
    if (UNLIKELY(LOAD(&life.library_stage, ACQUIRE) != RUNNING)) // pairs with lifecycle_start
        return false;
    if (UNLIKELY(!life.kernel_wipes) && !process_is_sandboxed() && !process_vforked &&
        process.id != system_process_id())
        STORE(life.image_stage, UNSTARTED, RELAXED);
    return LOAD(life.image_stage, ACQUIRE) == RUNNING || begin_child(); // pairs with both stores
}

bool lifecycle_diverting(void) { return LOAD(&life.is_diverting, RELAXED); }

void lifecycle_stop_diverting(void) {
    if (EXCHANGE(&life.is_diverting, false, RELAXED))
        ledger_set_flag(LEDGER_UNDIVERTED, true);
}

static void after_fork(void) {
    process_vforked = false;
    if (!life.kernel_wipes && process.id != process_present_id())
        STORE(life.image_stage, UNSTARTED, RELAXED);
    if (life.begins_at_fork)
        lifecycle_ready();
    sampler_restart();
}

// Crash handlers exit with 128 plus the signal. 129 is left out: git uses it for a usage error.
static bool is_crash(int status) { return (uint8_t)status >= 130 && (uint8_t)status < UINT8_MAX; }

void lifecycle_exiting(int status) {
    bool is_self = process_is_self();
    process_vforked = false;
    if (is_self && !is_crash(status) && lifecycle_ready() &&
        EXCHANGE(&life.exited_image, process.image, RELAXED) != process.image) {
        probe_exit();
        heaps_note_exit(status);
        ledger_close();
    }
}

static void at_exit(int status, void *unused) { lifecycle_exiting(status); }

void lifecycle_note_status(int status) {
    if (!libc.on_exit)
        STORE(&life.noted_status, status, RELAXED);
}

static void at_exit_without_status(void *unused) {
    at_exit(LOAD(&life.noted_status, RELAXED), NULL);
}

void lifecycle_register(void) {
    if (!lifecycle_ready())
        return;
    SCOPED_REENTRY_GUARD;
    libc.at_fork(NULL, NULL, after_fork, NULL);
    if (libc.on_exit)
        libc.on_exit(at_exit, NULL);
    else
        libc.at_exit(at_exit_without_status, NULL, NULL);
}

struct departure lifecycle_departing(void) {
    struct departure departure = {.was_vforked = process_vforked};
    if (process_is_self() && lifecycle_ready()) {
        departure.image = process.image;
        departure.process_id = process.id;
        probe_exit();
        ledger_before_replacement();
    }
    process_vforked = false;
    return departure;
}

void lifecycle_returned(struct departure departure) {
    process_vforked = departure.was_vforked;
    if (departure.image == process.image)
        ledger_replacement_failed();
    else if (departure.image && !process_is_sandboxed())
        ledger_replaced(departure.process_id);
}
