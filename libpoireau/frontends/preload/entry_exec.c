// The exec family and daemon. One that works ends this image cleanly; one that fails changes
// nothing.
#include "../../base/exec_list.h"
#include "../../core/lifecycle.h"
#include "next.h"
#include "start.h"

static int replace(word a, word b, word c, word d, word e, enum next_index index) {
    start_library();
    struct departure departure = lifecycle_departing();
    int result = (int)FORWARD(index)(a, b, c, d, e, 0);
    lifecycle_returned(departure);
    return result;
}

#define DEFINE_REPLACING(name) \
    ENTRY(int, name, word a, word b, word c, word d, word e) { \
        return replace(a, b, c, d, e, NEXT_##name); \
    }

REPLACING_FUNCTIONS(DEFINE_REPLACING)

#define DEFINE_LISTING(name, with_array) \
    static int name##_with_array(word path, word arguments, word environment) { \
        return replace(path, arguments, environment, 0, 0, NEXT_##with_array); \
    } \
    ENTRY(int, name, const char *path, const char *first, ...) { \
        va_list list; \
        va_start(list, first); \
        int result = exec_with_list(name##_with_array, NEXT_##with_array == NEXT_execve, path, \
                                    first, list); \
        va_end(list); \
        return result; \
    }

DEFINE_LISTING(execl, execv)
DEFINE_LISTING(execlp, execvp)
DEFINE_LISTING(execle, execve)
