#include "process.h"

#include "fault.h"
#include "ledger.h"
#include "modules.h"
#include "next.h"
#include "owned.h"
#include "probes.h"
#include "sampler.h"
#include "settings.h"
#include "system.h"
#include "unwinder.h"
#include "window.h"
#include "xoshiro.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif

enum stage { UNSTARTED, STARTING, RUNNING };
enum { IMAGE_BITS = 52, FIRST_SIGNAL_STATUS = 129 };

struct process process;
THREAD_LOCAL unsigned process_depth;

static _Atomic enum stage library_stage;
// In a page that the kernel zeroes in a child, so that even _Fork and raw clone are noticed.
static _Atomic enum stage *image_stage;
static bool kernel_wipes; // since Linux 4.14
static uint64_t seed;
static _Atomic uint64_t threads_seeded;

static bool claim(_Atomic enum stage *stage) {
    enum stage expected = UNSTARTED;
    return atomic_compare_exchange_strong(stage, &expected, STARTING);
}

static uint32_t own_id(void) {
    // After fork the only thread's id is the process's, and asking for it needs no system call.
    return process.sandboxed ? system_thread_id() : system_process_id();
}

static void begin_image(uint64_t entropy) {
    process.id = own_id();
    process.started = system_time();
    uint64_t mixer = hash_step(hash_step(entropy, process.started), process.id);
    process.image = splitmix_next(&mixer) >> (64 - IMAGE_BITS) | 1;
    seed = splitmix_next(&mixer);
}

static void begin_child(void) {
    begin_image(seed);
    ledger_forget();
    modules_forked();
    atomic_store(image_stage, RUNNING);
}

static void after_fork(void) {
    if (process.id != own_id())
        atomic_store(image_stage, UNSTARTED);
    process_ready();
    sampler_restart();
}

// The tracked heap keeps freed address space, which is free only when nobody counts it.
static bool address_space_is_counted(void) {
    char overcommit[4];
    system_read_file("/proc/sys/vm/overcommit_memory", overcommit, sizeof overcommit);
    return overcommit[0] == '2' || system_limit(RLIMIT_AS) != RLIM_INFINITY ||
           system_limit(RLIMIT_DATA) != RLIM_INFINITY;
}

static void start(void) {
    system_start();
    settings_read();
    next_start();
    image_stage = system_map_anywhere(page_size);
    if (!image_stage)
        return;
    kernel_wipes = system_advise((void *)image_stage, page_size, MADV_WIPEONFORK) == 0;
    begin_image(system_random() ^ (uintptr_t)image_stage);
    window_choose((uintptr_t)image_stage, seed);
    if (settings.seed)
        seed = settings.seed;
    owned_start(settings.divert && next_allocator.measures_blocks &&
                (settings.guard || !address_space_is_counted()));
    modules_start();
    unwinder_start((uintptr_t)initial_stack());
    ledger_start();
    if (settings.guard)
        fault_catch();
    atomic_store(image_stage, RUNNING);
    atomic_store(&library_stage, RUNNING);
}

bool process_ready(void) {
    if (UNLIKELY(atomic_load(&library_stage) != RUNNING)) {
        if (next_is_resolving() || !claim(&library_stage))
            return false;
        int saved = errno;
        next_resolve();
        start();
        errno = saved;
        return atomic_load(&library_stage) == RUNNING;
    }
    if (UNLIKELY(!kernel_wipes) && !process.sandboxed && process.id != own_id() &&
        process.id != system_thread_id())
        atomic_store(image_stage, UNSTARTED);
    if (UNLIKELY(atomic_load(image_stage) != RUNNING)) {
        if (!claim(image_stage))
            return false;
        begin_child();
    }
    return true;
}

uint64_t process_thread_seed(void) { return hash_step(seed, atomic_fetch_add(&threads_seeded, 1)); }

static void leave(int status, void *unused) {
    // Crash handlers exit with 128 plus the signal, and that is no clean end.
    if ((status & UINT8_MAX) >= FIRST_SIGNAL_STATUS && (status & UINT8_MAX) < UINT8_MAX)
        return;
    if (process_ready()) {
        probe_exit();
        ledger_close();
    }
}

void process_leaving(int status) {
    if (!process.sandboxed && process.id == system_process_id())
        leave(status, NULL);
}

// Registering can allocate and takes libc's locks, so it cannot be part of the first malloc.
__attribute__((constructor)) static void construct(void) {
    if (process_ready()) {
        pthread_atfork(NULL, NULL, after_fork);
        on_exit(leave, NULL);
    }
}
