// usage: routes LIBRARY. Keeps 16 MiB in each of three ways, and frees as much through the library's
// own handle, in two.
#include <dlfcn.h>
#include <stdlib.h>

#define REPEAT for (int i = 0; i < 4096; i++)

static void *blocks[4096];

void by_malloc(void) { REPEAT blocks[i] = malloc(4096); }
void by_calloc(void) { REPEAT blocks[i] = calloc(1, 4096); }
void by_realloc(void) { REPEAT blocks[i] = realloc(malloc(1), 4096); }
void not_kept(void) { REPEAT blocks[i] = malloc(4096); }

int main(int argc, char **argv) {
    by_malloc();
    by_calloc();
    by_realloc();
    not_kept();
    void *library = dlopen(argv[1], RTLD_NOW);
    void (*its_free)(void *) = dlsym(library, "free");
    void *(*its_realloc)(void *, size_t) = dlsym(library, "realloc");
    REPEAT its_free(i % 2 ? blocks[i] : its_realloc(blocks[i], 5000));
}
