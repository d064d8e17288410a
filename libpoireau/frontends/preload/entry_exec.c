// The exec family and daemon. One that works ends this image cleanly; one that fails changes
// nothing.
#include "../../core/lifecycle.h"
#include "next.h"
#include "start.h"

#include <stdarg.h>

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

// A list of any length cannot be passed on, so it becomes an array for the function at `index`.
static int replace_with_list(const char *path, const char *first, va_list list,
                             enum next_index index) {
    size_t count = 1;
    va_list counted;
    va_copy(counted, list);
    for (const char *next = first; next; next = va_arg(counted, const char *))
        count++;
    va_end(counted);
    const char *arguments[count];
    arguments[0] = first;
    for (size_t i = 1; i < count; i++)
        arguments[i] = va_arg(list, const char *);
    char **environment = index == NEXT_execve ? va_arg(list, char **) : NULL;
    return replace((word)path, (word)arguments, (word)environment, 0, 0, index);
}

#define DEFINE_LISTING(name, with_array) \
    ENTRY(int, name, const char *path, const char *first, ...) { \
        va_list list; \
        va_start(list, first); \
        int result = replace_with_list(path, first, list, NEXT_##with_array); \
        va_end(list); \
        return result; \
    }

DEFINE_LISTING(execl, execv)
DEFINE_LISTING(execlp, execvp)
DEFINE_LISTING(execle, execve)
