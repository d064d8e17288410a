// Calls that change what is safe for the library to do. Each is seen and then jumped to with its
// registers and stack untouched: dlopen finds its caller's RUNPATH by the return address, and execl
// takes any number of arguments.
#include "heap.h"
#include "modules.h"
#include "next.h"
#include "owned.h"
#include "process.h"
#include "settings.h"
#include "system.h"

#include <dlfcn.h>
#include <sys/prctl.h>
#include <sys/resource.h>

// Guard mode is asked for by name and is nothing without the tracked heap, so it carries on.
static void yield_to_limits(void) {
    if (settings.guard)
        return;
    owned_stop_diverting();
    heap_shrink();
}

static void before_dlopen(const word *argument) {
    // Such a plug-in calls libc's free directly.
    if (argument[1] & RTLD_DEEPBIND)
        owned_stop_diverting();
    modules_loading((const char *)argument[0]);
}

// A filter can also be installed by a raw system call, but only with privileges or after this.
static void before_prctl(const word *argument) {
    if ((int)argument[0] == PR_SET_SECCOMP || (int)argument[0] == PR_SET_NO_NEW_PRIVS) {
        if (!process.sandboxed && process.id != system_process_id())
            return; // the child of vfork, which shares our memory and not our filters
        yield_to_limits();
        process.sandboxed = true;
    }
}

static void before_mlockall(const word *argument) { yield_to_limits(); }

static void before_setrlimit(const word *argument) {
    const struct rlimit *limit = (const struct rlimit *)argument[1];
    if (((int)argument[0] == RLIMIT_AS || (int)argument[0] == RLIMIT_DATA) && limit &&
        system_can_read((uintptr_t)limit) && limit->rlim_cur != RLIM_INFINITY)
        yield_to_limits();
}

static void before_prlimit(const word *argument) {
    if ((uint32_t)argument[0] == 0 || (uint32_t)argument[0] == process.id)
        before_setrlimit(&argument[1]);
}

static void before_exit(const word *argument) { process_leaving((int)argument[0]); }
static void before_leaving(const word *argument) { process_leaving(0); }

// Leaving removes the ledger's file, so an exec that is bound to fail does not count.
static void before_exec(const word *argument) {
    if (!process.sandboxed && system_can_execute((const char *)argument[0]))
        process_leaving(0);
}

#define AS_OBSERVER(name, observer) [NEXT_##name] = (observer),
static void (*const observers[NEXT_COUNT])(const word *) = {OBSERVED_FUNCTIONS(AS_OBSERVER)};

__attribute__((used)) HIDDEN void *observe(const word *argument, enum next_index index);
void *observe(const word *argument, enum next_index index) {
    if (process_ready())
        observers[index](argument);
    next_resolve();
    return next_functions[index];
}

// clang-format off
#if defined(__x86_64__)
#define STUB "endbr64\n mov $%c0, %%r11d\n jmp observe_and_jump\n"
__asm__(".pushsection .text\n observe_and_jump: .cfi_startproc\n"
        ".irp register, rax, r9, r8, rcx, rdx, rsi, rdi\n"
        "push %\\register\n .cfi_adjust_cfa_offset 8\n"
        ".endr\n"
        "mov %rsp, %rdi\n mov %r11d, %esi\n call observe\n mov %rax, %r11\n"
        ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax\n"
        "pop %\\register\n .cfi_adjust_cfa_offset -8\n"
        ".endr\n"
        "jmp *%r11\n .cfi_endproc\n .popsection");
#elif defined(__aarch64__)
#define STUB "hint 34\n mov w9, %0\n b observe_and_jump\n"
__asm__(".pushsection .text\n .balign 4\n observe_and_jump: .cfi_startproc\n"
        "stp x29, x30, [sp, -80]!\n"
        ".cfi_def_cfa_offset 80\n .cfi_offset 29, -80\n .cfi_offset 30, -72\n"
        "stp x0, x1, [sp, 16]\n stp x2, x3, [sp, 32]\n stp x4, x5, [sp, 48]\n stp x6, x7, [sp, 64]\n"
        "add x0, sp, 16\n mov w1, w9\n bl observe\n mov x16, x0\n"
        "ldp x0, x1, [sp, 16]\n ldp x2, x3, [sp, 32]\n ldp x4, x5, [sp, 48]\n ldp x6, x7, [sp, 64]\n"
        "ldp x29, x30, [sp], 80\n"
        ".cfi_def_cfa_offset 0\n .cfi_restore 29\n .cfi_restore 30\n"
        "br x16\n .cfi_endproc\n .popsection");
#endif

#ifdef STUB
// The stubs go into a section of their own; this function only lets the compiler fill in indices.
#define DEFINE_OBSERVED(name, observer) \
    __asm__(".pushsection .text.observed, \"ax\"\n .balign 16\n" \
            ".globl " #name "\n .type " #name ", STT_FUNC\n" #name ":\n" STUB \
            ".size " #name ", . - " #name "\n .popsection" : : "i"(NEXT_##name));
__attribute__((used)) static void define_stubs(void) { OBSERVED_FUNCTIONS(DEFINE_OBSERVED) }
#else
// Elsewhere the optimiser's tail call does the job, except for the variadic exec functions.
#define DEFINE_OBSERVED(name) \
    ENTRY(word, name, word a, word b, word c, word d, word e) { \
        any_function *next; \
        { const word argument[] = {a, b, c, d, e}; next = observe(argument, NEXT_##name); } \
        return next(a, b, c, d, e, 0); \
    }
DEFINE_OBSERVED(dlopen) DEFINE_OBSERVED(prctl) DEFINE_OBSERVED(mlockall)
DEFINE_OBSERVED(setrlimit) DEFINE_OBSERVED(prlimit) DEFINE_OBSERVED(_exit) DEFINE_OBSERVED(execve)
#endif
// clang-format on
