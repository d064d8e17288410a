// Leaves holes among live blocks of 128 bytes. Without them musl may make and free a whole group of
// slots for each pair. Whether it does depends on every earlier allocation, the loader's too.
#include <stdlib.h>

__attribute__((constructor)) static void leave_holes(void) {
    void *blocks[256];
    for (int i = 0; i < 256; i++)
        blocks[i] = malloc(128);
    for (int i = 0; i < 256; i += 2)
        free(blocks[i]);
}
