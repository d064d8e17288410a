// Puts a function's name and its script's in the form that reports use.
#pragma once

#include "../../../base/old_glibc.h"
#include "interface.h"

#include <ctype.h>

// A script's URL becomes a path, in place.
static inline struct language_frame names_frame(const char *function, char *script, int line) {
    static const char scheme[] = "file://";
    if (!strncmp(script, scheme, strlen(scheme))) {
        char *to = script;
        for (const char *from = script + strlen(scheme); *from; from++, to++) {
            *to = *from;
            if (*from == '%' && isxdigit((uint8_t)from[1]) && isxdigit((uint8_t)from[2])) {
                *to = (char)old_strtoull((char[]){from[1], from[2], 0}, NULL, 16);
                from += 2;
            }
        }
        *to = 0;
    }
    function = *function ? function : "(anonymous)";
    return (struct language_frame){LANGUAGE_JAVASCRIPT,
                                   line > 0 ? line : 0,
                                   {function, (uint32_t)strlen(function)},
                                   {script, (uint32_t)strlen(script)}};
}
