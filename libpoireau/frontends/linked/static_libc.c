#include "static_libc.h"

#include "../../base/symbols.h"

#include <sys/auxv.h>
#include <unistd.h>

extern char **__environ;
extern const ElfW(Ehdr) __ehdr_start HIDDEN;
extern void *__libc_stack_end __attribute__((weak)); // glibc's alone
int __cxa_atexit(void (*)(void *), void *, void *);
void __real_abort(void);

static int at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void),
                   void *module) {
    return pthread_atfork(before, in_parent, in_child);
}

bool static_libc_start(void) {
    static struct link_map program = {.l_name = ""};
    const ElfW(Phdr) *segments = (const void *)((const char *)&__ehdr_start + __ehdr_start.e_phoff);
    ElfW(Addr) dynamic = 0;
    for (size_t i = 0; i < __ehdr_start.e_phnum; i++) {
        if (segments[i].p_type == PT_INTERP)
            return false;
        if (segments[i].p_type == PT_DYNAMIC) // it is position-independent
            dynamic = segments[i].p_vaddr;
        if (segments[i].p_type == PT_LOAD && segments[i].p_offset == 0)
            program.l_addr = (uintptr_t)&__ehdr_start - segments[i].p_vaddr;
    }
    program.l_ld = dynamic ? (ElfW(Dyn) *)(program.l_addr + dynamic) : NULL;
    symbols_use_only(&program);
    libc = (struct libc){
        .object = &program,
        .is_musl = !&__libc_stack_end,
        .stack_top = getauxval(AT_RANDOM),
        .getauxval = getauxval,
        .syscall = syscall,
        .pthread_self = pthread_self,
        .pthread_getcpuclockid = pthread_getcpuclockid,
        .kernel_clock = clock_gettime,
        .abort = __real_abort,
        .at_fork = at_fork,
        .at_exit = __cxa_atexit,
    };
    libc_replace_environment(&__environ);
    page_size = getauxval(AT_PAGESZ);
    return true;
}
