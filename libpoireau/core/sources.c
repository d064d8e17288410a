#include "sources.h"

static THREAD_LOCAL struct source latest[4];
static THREAD_LOCAL unsigned count;

void sources_note(void *address, size_t size, bool is_mapping) {
    latest[count++ % COUNT(latest)] = (struct source){address, size, is_mapping};
}

struct source sources_take(const void *address) {
    for (size_t i = 0; i < smaller(count, COUNT(latest)); i++) {
        struct source source = latest[i];
        if ((uintptr_t)address - (uintptr_t)source.start < source.size) {
            latest[i] = (struct source){0};
            return source;
        }
    }
    return (struct source){0};
}
