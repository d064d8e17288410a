#include "find.h"

#include "../base/symbols.h"

bool libc_start(void) {
    if ((!glibc_find() && !musl_find()) || !FIND(getauxval) || !FIND(syscall) ||
        !FIND(pthread_self) || !FIND(sigaction) || !FIND(raise) || !FIND(abort))
        return false;
    const struct link_map *vdso = symbols_object_named("linux-vdso.so.1");
    if (!(libc.kernel_clock = symbols_in(vdso, "__vdso_clock_gettime")))
        libc.kernel_clock = symbols_in(vdso, "__kernel_clock_gettime");
    // The program may hold the copy of a variable that counts.
    libc_replace_environment(symbols_from(symbols_first_object(), "__environ").address);
    page_size = libc.getauxval(AT_PAGESZ);
    return true;
}
