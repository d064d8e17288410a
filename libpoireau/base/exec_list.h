// execl and its kin take a list of any length, which cannot be passed on.
#pragma once

#include "base.h"

#include <stdarg.h>

// Calls `exec` with the path, the list as an array, and the environment if one follows the list.
static inline int exec_with_list(int (*exec)(uintptr_t, uintptr_t, uintptr_t), bool has_environment,
                                 const char *path, const char *first, va_list list) {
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
    char **environment = has_environment ? va_arg(list, char **) : NULL;
    return exec((uintptr_t)path, (uintptr_t)arguments, (uintptr_t)environment);
}
