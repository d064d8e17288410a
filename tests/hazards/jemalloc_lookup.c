// A block is passed to the allocator inside a buffer, where no wrapper can see it.
// only-over: jemalloc
#include "check.h"

int mallctl(const char *, void *, size_t *, void *, size_t);

int main(void) {
    for (size_t i = 0; i < COUNT(SIZES); i++) {
        char *block = filled(SIZES[i], 1);
        unsigned arena;
        CHECK(mallctl("arenas.lookup", &arena, &(size_t){sizeof arena}, &block, sizeof block) == 0);
        verify_free(block, SIZES[i], 1);
    }
}
