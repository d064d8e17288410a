// usage: tail SIZE. Prints the nanoseconds that 99.9% of calls to malloc and free stay within,
// a reading of the clock included.
#include "timing.h"

#include <stdio.h>

enum { CALLS = 200000 };

int main(int count, char **words) {
    static long spent[CALLS];
    const size_t size = atol(words[1]);
    for (int pass = 0; pass < 2; pass++) // the first warms up
        for (int call = 0; call < CALLS; call += 2) {
            long began = nanoseconds();
            void *block = malloc(size);
            long between = nanoseconds();
            free(block);
            spent[call + 1] = nanoseconds() - between;
            spent[call] = between - began;
        }
    printf("%ld\n", quantile(spent, CALLS, 0.999));
}
