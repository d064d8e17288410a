// Prints one figure about its own memory, which the library should leave as it is.
#include "../hazards/check.h"

static long faults_of_large_buffers(void) {
    struct rusage used;
    for (int i = 0; i < 30; i++)
        free(filled(12 * MiB, 1));
    getrusage(RUSAGE_SELF, &used);
    return used.ru_minflt;
}

// Freeing a mapped block raises glibc's threshold. Later ones come from the heap, and get pinned.
static long bloat(void) {
    char *buffers[100];
    free(filled(8 * MiB, 1));
    for (size_t i = 0; i < COUNT(buffers); i++)
        buffers[i] = filled(700 * KiB, 1), filled(3000, 1);
    for (size_t i = 0; i < COUNT(buffers); i++)
        free(buffers[i]);
    return rss_mib();
}

static long left_after_freeing(void) {
    static char *blocks[30000];
    for (size_t i = 0; i < COUNT(blocks); i++)
        blocks[i] = filled(1500 + i % 3000, 1);
    for (size_t i = 0; i < COUNT(blocks); i++)
        free(blocks[i]);
    malloc_trim(0);
    return rss_mib();
}

// How many of a small and a large block the allocator knows nothing of.
static long diverted(void) {
    size_t before = mallinfo2().uordblks;
    filled(5000, 1);
    filled(50000, 1);
    return (57500 - (long)(mallinfo2().uordblks - before)) / 5000;
}

int main(int count, char **words) {
    free(malloc(1));
    printf("%ld\n", strcmp(words[1], "faults") == 0  ? faults_of_large_buffers()
                    : strcmp(words[1], "bloat") == 0 ? bloat()
                    : strcmp(words[1], "left") == 0  ? left_after_freeing()
                                                     : diverted());
}
