// Private copies of the few functions that compilers and libgcc's unwinder call by name. libc's
// could be interposed by code that allocates.
#include "base.h"

// Keeps the compiler from turning a loop back into a call of the function that it is in.
#define OPAQUE(value) __asm__("" : "+r"(value))

HIDDEN void *memcpy(void *restrict to, const void *restrict from, size_t length) {
    const size_t step = 16;
    size_t at = 0;
    for (; at + step <= length; at += step) {
        OPAQUE(at);
        __builtin_memcpy((char *)to + at, (const char *)from + at, 16);
    }
    for (; at < length; at++) {
        OPAQUE(at);
        ((char *)to)[at] = ((const char *)from)[at];
    }
    return to;
}

HIDDEN void *memset(void *to, int byte, size_t length) {
    const uint64_t word = (uint8_t)byte * (UINT64_MAX / UINT8_MAX);
    size_t at = 0;
    for (; at + sizeof word <= length; at += sizeof word) {
        OPAQUE(at);
        __builtin_memcpy((char *)to + at, &word, sizeof word);
    }
    for (; at < length; at++) {
        OPAQUE(at);
        ((char *)to)[at] = (char)byte;
    }
    return to;
}

HIDDEN size_t strlen(const char *text) {
    size_t length = 0;
    for (; text[length]; length++)
        OPAQUE(length);
    return length;
}
