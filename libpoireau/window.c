#include "window.h"

#include "system.h"

#include <errno.h>
#include <sys/mman.h>

// Carving takes the first half of the window and claims take the second. The carving state is one
// word: the offset where mapped memory ends, in MiB, above the offset of the first free byte.
enum { LONGEST_WINDOW_BITS = 42, ATTEMPTS = 4 };

struct window window;

static _Atomic uint64_t carving;
static _Atomic size_t carved_total, claimed_total;

void window_choose(uintptr_t mapped, uint64_t random) {
    // The kernel works down from the top, or up from a third, and puts executables at two thirds
    // or near zero. That leaves the second quarter of the range below `mapped` alone.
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
        size_t offset = atomic_fetch_add(&carved_total, length);
        char *start = (char *)window.start + offset;
        // Without MAP_NORESERVE, fork fails once the merged mapping is larger than memory.
        error = offset + length >= window.length / 2 ? -ENOMEM
                                                     : system_map_at(start, length, MAP_NORESERVE);
        if (keep_pages_small(error, start, length) == 0)
            return (long)offset;
        size_t end = offset + length;
        if (error != -EEXIST)
            atomic_compare_exchange_strong(&carved_total, &end, offset);
    }
    return error;
}

long window_carve(size_t length, size_t alignment) {
    uint64_t state = atomic_load(&carving);
    for (;;) {
        size_t end = (state >> LONGEST_WINDOW_BITS) * MIB;
        size_t offset = round_up(state & (((size_t)1 << LONGEST_WINDOW_BITS) - 1), alignment);
        if (offset + length > end)
            break;
        uint64_t after = end / MIB << LONGEST_WINDOW_BITS | (offset + length);
        if (atomic_compare_exchange_weak(&carving, &state, after))
            return (long)(window.start + offset);
    }
    // Growing by a quarter keeps the chunks few, should the kernel not merge them.
    size_t chunk = round_up(length + smaller(atomic_load(&carved_total) / 4, GIB), MIB);
    long offset = map_chunk(chunk);
    if (offset < 0)
        return offset;
    atomic_store(&carving, (offset + chunk) / MIB << LONGEST_WINDOW_BITS | (offset + length));
    return (long)window.start + offset;
}

char *window_claim(size_t length) {
    size_t offset = atomic_load(&claimed_total);
    do
        if (length > window.length / 2 - offset)
            return NULL;
    while (!atomic_compare_exchange_weak(&claimed_total, &offset, offset + length));
    return (char *)window.start + window.length / 2 + offset;
}
