// Strings without libc. One is built in a fixed buffer, and what does not fit is dropped.
#pragma once

#include "base.h"

struct text {
    char *start; // always terminated
    size_t room;
    size_t length;
};

#define TEXT_IN(buffer) ((struct text){.start = (buffer), .room = sizeof(buffer)})

static inline void text_add(struct text *text, const char *more) {
    while (*more && text->length + 1 < text->room)
        text->start[text->length++] = *more++;
    text->start[text->length] = '\0';
}

static inline void text_add_number(struct text *text, uint64_t number, unsigned base) {
    char digits[sizeof "18446744073709551615"] = "";
    char *first = &digits[sizeof digits - 1];
    do {
        *--first = "0123456789abcdef"[number % base];
        number /= base;
    } while (number);
    text_add(text, first);
}

// What follows `prefix` in `string`, or NULL if it starts otherwise.
static inline const char *text_after(const char *string, const char *prefix) {
    for (; *prefix; prefix++, string++)
        if (*prefix != *string)
            return NULL;
    return string;
}

static inline bool text_equal(const char *a, const char *b) {
    const char *rest = text_after(a, b);
    return rest && !*rest;
}

static inline const char *text_file_name(const char *path) {
    const char *name = path;
    for (; *path; path++)
        if (*path == '/')
            name = path + 1;
    return name;
}
