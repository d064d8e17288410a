#include "libc.h"

#include "symbols.h"

struct libc libc;
size_t page_size;

static char ***environment;

static void *anywhere(const char *name) {
    return symbols_from(symbols_first_object(), name).address;
}

bool libc_start(void) {
    libc.object = symbols_object_named("libc.so.6");
#define FIND(name) (libc.name = (__typeof__(libc.name))symbols_in(libc.object, #name))
    if (!FIND(getauxval) || !FIND(syscall) || !FIND(pthread_self) || !FIND(sigaction) ||
        !FIND(raise) || !FIND(abort))
        return false;
    if (!FIND(pthread_getcpuclockid)) // it moved in glibc 2.34
        libc.pthread_getcpuclockid =
            symbols_in(symbols_object_named("libpthread.so.0"), "pthread_getcpuclockid");
    libc.find_object = anywhere("_dl_find_object");
    const struct link_map *vdso = symbols_object_named("linux-vdso.so.1");
    if (!(libc.kernel_clock = symbols_in(vdso, "__vdso_clock_gettime")))
        libc.kernel_clock = symbols_in(vdso, "__kernel_clock_gettime");
    // The program may hold the copy of a variable that counts.
    char **const *arguments = anywhere("_dl_argv");
    const uintptr_t *stack_top = anywhere("__libc_stack_end");
    libc.arguments = arguments ? *arguments : NULL;
    libc.stack_top = stack_top ? *stack_top : 0;
    environment = anywhere("__environ");
    page_size = libc.getauxval(AT_PAGESZ);
    return true;
}

void libc_replace_environment(char ***replacement) { environment = replacement; }

char **libc_environment(void) {
    if (libc.getauxval(AT_SECURE))
        return NULL;
    if (environment && *environment)
        return *environment;
    // A .preinit_array function can allocate before libc has set environ.
    char **word = libc.arguments;
    while (word && *word)
        word++;
    return word ? word + 1 : NULL;
}
