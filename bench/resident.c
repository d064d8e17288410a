// usage: resident malloc|mmap SIZE. Holds 4 GiB in blocks of that size, after freeing one in eight.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

int main(int count, char **words) {
    size_t size = strtoul(words[2], NULL, 10), blocks = ((size_t)4 << 30) / size;
    int is_mapped = strcmp(words[1], "mmap") == 0;
    char **held = malloc(blocks * sizeof *held);
    for (size_t i = 0; i < blocks; i++) {
        held[i] = is_mapped
                      ? mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                      : malloc(size);
        memset(held[i], 1, size);
    }
    for (size_t i = 0; i < blocks && !is_mapped; i += 8)
        free(held[i]);
    puts("ready");
    fflush(stdout);
    return getchar() == EOF && !held[1];
}
