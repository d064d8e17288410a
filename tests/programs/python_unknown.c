// Exports what a later CPython would.
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

const unsigned long Py_Version = 0x036300f0;
char PyCode_Type[512];
void *volatile kept;

const char *Py_GetVersion(void) { return "3.99.0"; }

// With an argument, it has a heap of its own too, as a free-threaded build does.
int main(int count, char **words) {
    kept = malloc(1000000);
    if (count > 1 && mmap(NULL, 64 << 20, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) != MAP_FAILED)
        sleep(atoi(words[1]));
}
