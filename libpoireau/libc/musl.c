#include "musl.h"

#include "../base/symbols.h"
#include "../base/system.h"
#include "find.h"

#include <string.h>
#include <sys/mman.h>

bool musl_find(void) {
    // Its loader and its C library are one object, which may have no soname.
    libc.object = symbols_from(symbols_first_object(), "_dl_debug_addr").object;
    // _Fork marks 1.2.2. An older one fails every aligned request once malloc is replaced.
    if (!symbols_in(libc.object, "_Fork") || !FIND(getauxval))
        return false;
    libc.is_musl = true;
    FIND(pthread_getcpuclockid);
    libc.at_fork = symbols_in(libc.object, "pthread_atfork");
    libc.at_exit = symbols_in(libc.object, "__cxa_atexit");
    libc.stack_top = libc.getauxval(AT_RANDOM); // the kernel puts these bytes above the stack
    return true;
}

void *musl_zero_mapped(void *block, size_t size) {
    char *start = block, *end = start + size;
    char *first = (char *)round_up((uintptr_t)start, page_size);
    char *last = (char *)round_down((uintptr_t)end, page_size);
    // The kernel refuses for locked pages, which are resident anyway.
    if (system_advise(first, (size_t)(last - first), MADV_DONTNEED) < 0)
        return memset(block, 0, size);
    memset(last, 0, (size_t)(end - last));
    return memset(start, 0, (size_t)(first - start));
}
