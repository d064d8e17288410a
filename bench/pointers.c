// usage: pointers SHAPE MIB. Holds a heap of that size in `held`, and loses one more MiB in 64.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void **held;

__attribute__((noipa)) static void **kept(size_t size) {
    void **block = calloc(1, size);
    block[0] = NULL; // so that this frame is on the stack
    return block;
}
__attribute__((noipa)) static void lost(void) { *(volatile char *)calloc(1, 1000) = 1; }

static uint64_t draw(uint64_t below) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 24) % below;
}

// Neighbours in a structure lie far apart in memory, as in a heap that has been in use for long.
static void ***shuffled(size_t count, size_t size) {
    void ***blocks = malloc(count * sizeof *blocks);
    for (size_t i = 0; i < count; i++) {
        size_t other = draw(i + 1);
        blocks[i] = other < i ? blocks[other] : NULL;
        blocks[other] = kept(size);
    }
    return blocks;
}

int main(int count, char **words) {
    int is_list = !strcmp(words[1], "list"), is_tree = !strcmp(words[1], "tree");
    size_t chunk = is_list ? 32 : is_tree ? 48 : 4096, bytes = strtoul(words[2], NULL, 10) << 20;
    size_t total = bytes / chunk;
    void ***blocks = shuffled(total, chunk - 8);
    for (size_t i = 1; i < total; i++) {
        if (is_tree) {
            blocks[(i - 1) / 2][1 + i % 2] = blocks[i];
            blocks[i][0] = blocks[(i - 1) / 2];
            blocks[i][3] = blocks[i / 2 + draw(total - i / 2)];
        } else {
            blocks[i - 1][0] = blocks[i];
        }
        for (size_t word = 1; chunk == 4096 && word < 511; word++)
            blocks[i][word] = (void *)(draw(1ul << 32) << 32 | draw(1ul << 32));
    }
    held = blocks[0];
    free(blocks);
    for (size_t i = 0; i < bytes / 64 / 1000; i++)
        lost();
    puts("ready");
    fflush(stdout);
    return getchar() == EOF && !held;
}
