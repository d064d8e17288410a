#include "sources.h"

// Each start is scrambled, or a search for what holds a block would find it among these.
static THREAD_LOCAL struct source latest[4];
static THREAD_LOCAL unsigned count;

static char *scrambled(const void *address) { return (char *)((uintptr_t)address ^ GOLDEN); }

void sources_note(void *address, size_t size, bool is_mapping) {
    latest[count++ % COUNT(latest)] = (struct source){scrambled(address), size, is_mapping};
}

struct source sources_take(const void *address) {
    for (size_t i = 0; i < smaller(count, COUNT(latest)); i++) {
        struct source source = latest[i];
        source.start = scrambled(source.start);
        if ((uintptr_t)address - (uintptr_t)source.start < source.size) {
            latest[i].size = 0;
            return source;
        }
    }
    return (struct source){0};
}
