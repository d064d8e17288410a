// Calls that change what is safe for the library to do. Each is seen and then jumped to with its
// registers and stack untouched: dlopen and dlsym find their caller by the return address, and
// vfork returns twice.
#include "../../base/process.h"
#include "../../base/settings.h"
#include "../../base/system.h"
#include "../../core/lifecycle.h"
#include "../../stacks/modules.h"
#include "next.h"
#include "start.h"

#include <sys/prctl.h>
#include <sys/resource.h>

// Guard mode cannot work without diverting, and the user asked for it, so it goes on.
static void stop_diverting(void) {
    if (!settings.guard && process_is_self())
        lifecycle_stop_diverting();
}

static void before_dlopen(const word *argument) { modules_loading((const char *)argument[0]); }

// Starting the library is all that is needed: see repoint_allocator_symbols.
static void before_dlsym(const word *argument) {}

// A filter can also be installed by a raw system call, but only with privileges or after this.
static void before_prctl(const word *argument) {
    if ((int)argument[0] == PR_SET_SECCOMP || (int)argument[0] == PR_SET_NO_NEW_PRIVS) {
        stop_diverting();
        if (process_is_self()) // the child of vfork shares our memory, and not our filters
            STORE(&process.sandboxed, true, RELAXED);
    }
}

static void before_mlockall(const word *argument) { stop_diverting(); }

static void before_setrlimit(const word *argument) {
    const struct rlimit *limit = (const struct rlimit *)argument[1];
    if (((int)argument[0] == RLIMIT_AS || (int)argument[0] == RLIMIT_DATA) && limit &&
        system_can_read((uintptr_t)limit) && limit->rlim_cur != RLIM_INFINITY)
        stop_diverting();
}

static void before_prlimit(const word *argument) {
    if ((uint32_t)argument[0] == 0 || (uint32_t)argument[0] == process.id)
        before_setrlimit(&argument[1]);
}

static void before_vfork(const word *argument) { process_vforked = true; }
static void before_exit(const word *argument) { lifecycle_exiting((int)argument[0]); }
static void before_exit_handlers(const word *argument) { lifecycle_note_status((int)argument[0]); }

#define AS_OBSERVER(name, observer) [NEXT_##name] = (observer),
static void (*const observers[NEXT_COUNT])(const word *) = {OBSERVED_FUNCTIONS(AS_OBSERVER)};

__attribute__((used)) HIDDEN void *observe(const word *argument, enum next_index index);
void *observe(const word *argument, enum next_index index) {
    start_library();
    // A child that is only leaving need not begin an image first.
    if (observers[index] == before_exit || observers[index] == before_exit_handlers ||
        lifecycle_ready())
        observers[index](argument);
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
// Elsewhere the optimiser's tail call does the job.
#define DEFINE_OBSERVED(name) \
    ENTRY(word, name, word a, word b, word c, word d, word e) { \
        any_function *next; \
        { const word argument[] = {a, b, c, d, e}; next = observe(argument, NEXT_##name); } \
        return next(a, b, c, d, e, 0); \
    }
DEFINE_OBSERVED(dlopen) DEFINE_OBSERVED(dlsym) DEFINE_OBSERVED(dlvsym)
DEFINE_OBSERVED(prctl) DEFINE_OBSERVED(mlockall)
DEFINE_OBSERVED(setrlimit) DEFINE_OBSERVED(prlimit) DEFINE_OBSERVED(_exit)
#endif
// clang-format on
