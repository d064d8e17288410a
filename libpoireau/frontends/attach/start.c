// The start of libpoireau-attach.so. All of it runs in the constructor, where the loader's lock
// keeps every other object from being half loaded or unloaded.
#include "../preload/start.h"

#include "../../base/libc.h"
#include "../../base/symbols.h"
#include "../../base/system.h"
#include "../../base/text.h"
#include "../../core/lifecycle.h"
#include "../preload/lookup.h"
#include "../../runtimes/cpython/python_objects.h"
#include "../../ledger/ledger.h"
#include "redirect.h"
#include "reuse.h"

#include <string.h>

// Nothing can reach a hook before the constructor has redirected calls to it.
atomic_bool start_is_done = true;
void start_now(void) {}

// A descriptor's number is soon reused, and debuggers and crash handlers open an object by name.
static void forget_descriptor(void) {
    char *name = symbols_own_object()->l_name;
    if (text_after(name, "/proc/"))
        text_add(&(struct text){name, strlen(name) + 1}, "libpoireau-attach.so");
}

// 0 if /proc is not mounted.
static uint64_t anonymous_bytes(void) {
    enum { RESIDENT = 1, SHARED, FIELDS };
    char text[128] = "";
    uint64_t pages[FIELDS + 1] = {0};
    system_read_file("/proc/self/statm", text, sizeof text);
    size_t field = 0;
    for (const char *at = text; *at && field < FIELDS; at++)
        if (*at == ' ')
            field++;
        else
            pages[field] = pages[field] * 10 + (uint64_t)(*at - '0');
    return (pages[RESIDENT] - pages[SHARED]) * page_size;
}

// It registers no handler for fork or exit, since that takes more of libc's locks. A child is
// noticed at its first cold call.
__attribute__((constructor)) static void construct(void) {
    static char *variables[] = {"POIREAU_SAMPLE_PERIOD_BYTES=auto", NULL};
    static char **environment = variables;
    forget_descriptor();
    // The loader is listed among the objects of start-up, and so before any that can be unloaded.
    symbols_end_at(symbols_from(symbols_first_object(), "_rtld_global").object);
    if (!libc_start())
        return;
    libc_replace_environment(&environment);
    lookup_next_functions(symbols_first_object());
    redirect_choose();
    reuse_watch();
    // The hooks only forward until the library starts, so no sample meets a `free` that was left.
    bool is_redirected = redirect_calls();
    ledger_set_flag(LEDGER_LATE, true);
    lifecycle_start((struct host_allocator){.is_bypassed = !is_redirected});
    ledger_show_anonymous_at_start(anonymous_bytes());
    python_objects_start();
}
