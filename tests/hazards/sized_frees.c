// C23's sized frees accept any block, wherever the symbols resolve.
// also-over: jemalloc tcmalloc mimalloc
#include "check.h"

int main(void) {
    void (*sized)(void *, size_t) = dlsym(RTLD_DEFAULT, "free_sized");
    void (*aligned)(void *, size_t, size_t) = dlsym(RTLD_DEFAULT, "free_aligned_sized");
    for (size_t i = 0; i < COUNT(SIZES); i++) {
        void *plain = filled(SIZES[i], 1), *wide = aligned_alloc(64, 64 * SIZES[i]);
        sized ? sized(plain, SIZES[i]) : free(plain);
        aligned ? aligned(wide, 64, 64 * SIZES[i]) : free(wide);
    }
    churn(20);
}
