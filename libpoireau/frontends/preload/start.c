#include "start.h"

#include "../../base/libc.h"
#include "../../base/settings.h"
#include "../../base/symbols.h"
#include "../../base/system.h"
#include "../../core/fault_handler.h"
#include "../../core/lifecycle.h"
#include "lookup.h"
#include "next.h"
#include "symbol_tables.h"

atomic_bool start_is_done;

static bool is_defined(const char *name) {
    return symbols_from(symbols_first_object(), name).address;
}

// CPython's caches are keyed by the address of a name, and keep the name alive. A diverted block
// has an unusual address, so it would stay cached longer than unsampled ones, and look like a leak.
static bool depends_on_addresses(void) { return is_defined("Py_GetVersion"); }

void start_now(void) {
    if (!libc_start()) {
        static const char refusal[] =
            "libpoireau: this is not glibc, or musl 1.2.2 or later; take it out of LD_PRELOAD\n";
        system_say(refusal, sizeof refusal - 1);
        __builtin_trap();
    }
    lookup_next_functions(symbols_own_object()->l_next);
    if (EXCHANGE(&start_is_done, true, RELEASE))
        return;
    withdraw_unbacked_exports();
    // Any other malloc may be a wrapper round libc's.
    bool sees_every_free = repoint_allocator_symbols(
        next_allocator.is_well_known ? next_allocator.object : libc.object);
    lifecycle_start((struct host_allocator){
        .accepts_diverting = next_allocator.is_glibc && sees_every_free && !depends_on_addresses(),
        .accepts_guards = next_allocator.measures_blocks,
        .needs_low_addresses = is_defined("__tsan_init") || is_defined("__msan_init"),
        .is_bypassed =
            symbols_from(symbols_first_object(), "malloc").object != symbols_own_object(),
    });
    if (settings.guard)
        fault_handler_install();
}
