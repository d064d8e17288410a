#include <stdlib.h>
#include <unistd.h>

void *volatile kept;

static inline __attribute__((always_inline)) void remember(size_t size) {
    kept = malloc(size); // inner
}

int main(int count, char **words) {
    for (int i = 0; i < 300; i++) {
        remember(1000000); // outer
        usleep(count > 1 ? 5000 : 0);
    }
}
