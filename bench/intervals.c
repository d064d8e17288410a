// For each line "SITE SIZE COUNT" that it reads, that site keeps so many blocks. It echoes "done".
#include <stdio.h>
#include <stdlib.h>

static void *volatile sink;

// Each bit of the site's number is a frame, so that each site has a stack of its own.
// NOLINTNEXTLINE(misc-no-recursion)
static __attribute__((noinline)) void keep(unsigned site, size_t size) {
    if (site <= 1) {
        sink = malloc(size);
    } else if (site & 1) {
        keep(site / 2, size);
        __asm__ volatile("# odd");
    } else {
        keep(site / 2, size);
        __asm__ volatile("# even");
    }
}

int main(void) {
    unsigned site;
    size_t size, count;
    for (char line[99]; fgets(line, sizeof line, stdin);) {
        if (sscanf(line, "%u %zu %zu", &site, &size, &count) == 3) // NOLINT(cert-err34-c)
            while (count--)
                keep(site, size);
        else
            puts("done"), fflush(stdout);
    }
}
