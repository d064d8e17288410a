#include "libc.h"

struct libc libc;
size_t page_size;

static char ***environment;

void libc_replace_environment(char ***replacement) { environment = replacement; }

char **libc_environment(void) {
    if (libc.getauxval(AT_SECURE))
        return NULL;
    if (environment && *environment)
        return *environment;
    // A .preinit_array function can allocate before libc has set environ.
    char **word = libc.arguments;
    while (word && *word)
        word++;
    return word ? word + 1 : NULL;
}
