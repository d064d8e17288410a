// Builds a string in a fixed buffer, without stdio. What does not fit is dropped.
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
