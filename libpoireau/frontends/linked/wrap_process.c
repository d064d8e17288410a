// The ways out of a process that run no handlers, so that a clean end is not taken for a kill; and
// the way into a sandbox.
#include "../../base/exec_list.h"
#include "process.h"
#include "wrap.h"

#include <sys/prctl.h>

const bool poireau_wraps_exits = true;

#define WRAP_EXIT(name, observer) \
    WRAPPER(void, name, int status) { \
        observer(status); \
        __real_##name(status); \
    }

WRAP_EXIT(exit, poireau_calling_exit)
WRAP_EXIT(_exit, poireau_exiting)
WRAP_EXIT(_Exit, poireau_exiting)
WRAP_EXIT(quick_exit, poireau_exiting)

#define WRAP_REPLACING(name) \
    WRAPPER(int, name, uintptr_t a, uintptr_t b, uintptr_t c) { \
        struct departure departure = poireau_departing(); \
        int result = __real_##name(a, b, c); \
        poireau_returned(departure); \
        return result; \
    }

WRAP_REPLACING(execve)
WRAP_REPLACING(execv)
WRAP_REPLACING(execvp)
WRAP_REPLACING(execvpe)
WRAP_REPLACING(fexecve)
WRAP_REPLACING(daemon)

#define WRAP_LISTING(name, with_array) \
    WRAPPER(int, name, const char *path, const char *first, ...) { \
        va_list list; \
        va_start(list, first); \
        int result = exec_with_list(__wrap_##with_array, __wrap_##with_array == __wrap_execve, \
                                    path, first, list); \
        va_end(list); \
        return result; \
    }

WRAP_LISTING(execl, execv)
WRAP_LISTING(execlp, execvp)
WRAP_LISTING(execle, execve)

WRAPPER(int, prctl, int option, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d) {
    if (option == PR_SET_SECCOMP || option == PR_SET_NO_NEW_PRIVS)
        poireau_entering_sandbox();
    return __real_prctl(option, a, b, c, d);
}
