#include "../base/symbols.h"
#include "find.h"

static void *anywhere(const char *name) {
    return symbols_from(symbols_first_object(), name).address;
}

bool glibc_find(void) {
    libc.object = symbols_object_named("libc.so.6");
    if (!FIND(on_exit))
        return false;
    if (!FIND(pthread_getcpuclockid)) // it moved in glibc 2.34
        libc.pthread_getcpuclockid =
            symbols_in(symbols_object_named("libpthread.so.0"), "pthread_getcpuclockid");
    // What pthread_atfork calls. That itself is in libpthread before glibc 2.28.
    libc.at_fork = symbols_in(libc.object, "__register_atfork");
    libc.find_object = anywhere("_dl_find_object");
    char **const *arguments = anywhere("_dl_argv");
    const uintptr_t *stack_top = anywhere("__libc_stack_end");
    libc.arguments = arguments ? *arguments : NULL;
    libc.stack_top = stack_top ? *stack_top : 0;
    return true;
}
