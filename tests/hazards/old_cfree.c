// A program from before glibc 2.26 calls cfree, which now has only a hidden version.
#include "check.h"

#ifdef __x86_64__
__asm__(".symver cfree, cfree@GLIBC_2.2.5");
#else
__asm__(".symver cfree, cfree@GLIBC_2.17");
#endif
void cfree(void *);

int main(void) {
    for (size_t i = 0; i < COUNT(SIZES); i++)
        cfree(filled(SIZES[i], 1));
}
