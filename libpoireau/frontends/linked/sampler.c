// The start of the linked-in sampler, and the cold paths of poireau.h.
#include "../../base/process.h"
#include "../../base/symbols.h"
#include "../../core/lifecycle.h"
#include "../../core/reports.h"
#include "../../heap/owned.h"
#include "../../stacks/modules.h"
#include "poireau.h"
#include "process.h"
#include "static_libc.h"

_Static_assert(sizeof(struct poireau_call) == sizeof(struct reported_call), "one holds the other");
_Static_assert(OWNED_FILTER_BITS == 18, "poireau.h and lib.rs repeat the filter's hash");

#pragma weak poireau_wraps_exits

extern HIDDEN const char own_code_start[], own_code_end[]; // from sampler.ld

// With a preloaded library, ours never starts. Its countdowns and threshold then stay at zero, so
// every call takes the cold path to the library's.
static _Atomic(const struct reports *) in_use = &reports;

static const struct reports *current(void) { return LOAD(&in_use, ACQUIRE); } // pairs with join

static bool join_preloaded(void) {
    const struct reports *(*interface)(unsigned) =
        symbols_from(symbols_first_object(), "poireau_reports_interface").address;
    const struct reports *preloaded = interface ? interface(REPORTS_INTERFACE) : NULL;
    if (preloaded)
        STORE(&in_use, preloaded, RELEASE);
    return preloaded;
}

// The first priority that is a program's to use. Blocks from before it are not sampled.
__attribute__((constructor(101))) static void construct(void) {
    if (!static_libc_start() && (join_preloaded() || !libc_start()))
        return;
    modules_own_code.start = (uintptr_t)own_code_start;
    modules_own_code.length = (uintptr_t)own_code_end - (uintptr_t)own_code_start;
    lifecycle_start((struct host_allocator){
        .only_reports = true,
        .hides_exits = !&poireau_wraps_exits,
    });
    lifecycle_register();
}

void poireau_allocated(void *block, size_t size) { current()->allocated(block, size); }

void poireau_freeing(void *block) { current()->freeing(block); }

void poireau_begin_call(struct poireau_call *call, void *old) {
    current()->begin((struct reported_call *)call, old);
}

void poireau_end_call(struct poireau_call *call, void *result, size_t size) {
    struct reported_call *reported = (struct reported_call *)call;
    reported->reports->end(reported, result, size);
}

// In a sandbox a child of vfork cannot be told from its parent, and no file is removed anyway.
void poireau_exiting(int status) {
    if (!process_is_sandboxed())
        lifecycle_exiting(status);
}

void poireau_calling_exit(int status) { lifecycle_note_status(status); }

struct departure poireau_departing(void) {
    return process_is_sandboxed() ? (struct departure){0} : lifecycle_departing();
}

void poireau_returned(struct departure departure) {
    if (departure.image)
        lifecycle_returned(departure);
}

void poireau_entering_sandbox(void) {
    if (process_is_self())
        STORE(&process.sandboxed, true, RELAXED);
}
