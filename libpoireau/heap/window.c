#include "window.h"

#include "../base/system.h"

#include <errno.h>
#include <sys/mman.h>

// Carving takes the first half of the window and claims take the second. The carving state is one
// word: the offset where mapped memory ends, in MiB, above the offset of the first free byte.
enum { LONGEST_WINDOW_BITS = 42, ATTEMPTS = 4 };

struct window window;

// These only divide addresses among threads. The kernel orders the mapping before its use.
static _Atomic uint64_t carving;
static _Atomic size_t carved_total, claimed_total;

void window_choose(uintptr_t mapped, uint64_t random) {
    // The kernel maps downwards from the top of the address space, or upwards from a third of it.
    // Executables are at two thirds, or near zero. So from a quarter to a third is free.
    size_t quarter = (size_t)1 << (floor_log2(mapped) - 1);
    window.length = smaller(quarter / 8, (size_t)1 << LONGEST_WINDOW_BITS);
    window.start = quarter + round_down(random % (quarter / 8), 2 * MIB);
}

// A huge page would turn one small sample into 2 MiB of RSS.
static long keep_pages_small(long error, char *start, size_t length) {
    if (!error)
        system_advise(start, length, MADV_NOHUGEPAGE);
    return error;
}

long window_reset(char *start, size_t length) {
    return keep_pages_small(system_map_over(start, length, PROT_READ | PROT_WRITE), start, length);
}

// Maps `length` bytes after all that was mapped before. Returns the offset or a negative error.
static long map_chunk(size_t length) {
    long error = -EEXIST;
    for (int attempt = 0; attempt < ATTEMPTS && error == -EEXIST; attempt++) {
        size_t offset = ADD(&carved_total, length, RELAXED);
        char *start = (char *)window.start + offset;
        // Without MAP_NORESERVE, fork fails once the merged mapping is larger than memory.
        error = offset + length >= window.length / 2 ? -ENOMEM
                                                     : system_map_at(start, length, MAP_NORESERVE);
        if (keep_pages_small(error, start, length) == 0)
            return (long)offset;
        size_t end = offset + length;
        if (error != -EEXIST)
            CAS(&carved_total, &end, offset, RELAXED);
    }
    return error;
}

long window_carve(size_t length, size_t alignment) {
    uint64_t state = LOAD(&carving, RELAXED);
    for (;;) {
        size_t end = (state >> LONGEST_WINDOW_BITS) * MIB;
        size_t offset = round_up(state & (((size_t)1 << LONGEST_WINDOW_BITS) - 1), alignment);
        if (offset + length > end)
            break;
        uint64_t after = end / MIB << LONGEST_WINDOW_BITS | (offset + length);
        if (CAS(&carving, &state, after, RELAXED))
            return (long)(window.start + offset);
    }
    // Growing by a quarter keeps the chunks few, should the kernel not merge them.
    size_t chunk = round_up(length + smaller(LOAD(&carved_total, RELAXED) / 4, GIB), MIB);
    long offset = map_chunk(chunk);
    if (offset < 0)
        return offset;
    STORE(&carving, (offset + chunk) / MIB << LONGEST_WINDOW_BITS | (offset + length), RELAXED);
    return (long)window.start + offset;
}

char *window_claim(size_t length) {
    size_t offset = LOAD(&claimed_total, RELAXED);
    do
        if (length > window.length / 2 - offset)
            return NULL;
    while (!CAS(&claimed_total, &offset, offset + length, RELAXED));
    return (char *)window.start + window.length / 2 + offset;
}
