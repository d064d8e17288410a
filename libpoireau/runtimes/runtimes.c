#include "runtimes.h"

#include "../base/settings.h"
#include "cpython/cpython.h"

static _Atomic(const struct runtime *) runtimes[4];

bool runtimes_add(const struct runtime *runtime) {
    for (size_t i = 0; i < COUNT(runtimes) && settings.languages; i++) {
        const struct runtime *none = NULL;
        if (CAS(&runtimes[i], &none, runtime, RELEASE))
            return true;
    }
    return false;
}

void runtimes_start(void) {
    const struct runtime *python = cpython_start();
    if (python)
        runtimes_add(python);
}

const struct runtime *runtimes_begin(struct runtime_walk *walk) {
    for (size_t i = 0; i < COUNT(runtimes); i++) {
        const struct runtime *runtime = LOAD(&runtimes[i], ACQUIRE); // pairs with runtimes_add
        if (!runtime || runtime->begin(walk))
            return runtime;
    }
    return NULL;
}

const struct runtime *runtimes_begin_in(struct runtime_walk *walk, const struct module *module) {
    return cpython_begin_in(walk, module);
}

static struct language_text shortened(struct language_text text) {
    size_t kept = smaller(text.length, RUNTIMES_LONGEST_TEXT);
    const char *start = (const char *)text.start + (text.length - kept) * larger(text.width, 1);
    return (struct language_text){start, (uint32_t)kept, text.width};
}

static uint64_t hash_text(uint64_t hash, struct language_text text) {
    const uint8_t *bytes = text.start;
    size_t length = text.length * larger(text.width, 1), at = 0;
    uint64_t word;
    for (; at + sizeof word <= length; at += sizeof word) {
        __builtin_memcpy(&word, bytes + at, sizeof word);
        hash = hash_step(hash, word);
    }
    for (word = 0; at < length; at++)
        word = word << 8 | bytes[at];
    return hash_step(hash_step(hash, word), length << 8 | text.width);
}

uint64_t runtimes_function_key(const struct language_frame *frame) {
    uint64_t hash = hash_step(GOLDEN, frame->language);
    return hash_text(hash_text(hash, shortened(frame->function)), shortened(frame->file));
}

size_t runtimes_encode(struct language_text text, char *to) {
    static const uint8_t first_bits[] = {0, 0xc0, 0xe0, 0xf0};
    size_t length = 0;
    text = shortened(text);
    for (size_t i = 0; i < text.length; i++) {
        uint32_t point = text.width == 4   ? ((const uint32_t *)text.start)[i]
                         : text.width == 2 ? ((const uint16_t *)text.start)[i]
                                           : ((const uint8_t *)text.start)[i];
        unsigned more = text.width ? (point >= 0x80) + (point >= 0x800) + (point >= 0x10000) : 0;
        for (unsigned n = 0; to && n <= more; n++) {
            uint32_t bits = point >> 6 * (more - n);
            to[length + n] = (char)(n ? 0x80 | (bits & 0x3f) : first_bits[more] | bits);
        }
        length += more + 1;
    }
    return length;
}
