// usage: hidden WAY. Leaks 64 MiB in a way that is hard to see, and prints the pid that holds it.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define IS(name) (strcmp(arguments[1], name) == 0)

enum { BLOCKS = 64, BLOCK = 1 << 20 };

static void *volatile kept;

static void *map(size_t size) {
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

__attribute__((noinline)) void leak(void *(*allocate)(size_t)) {
    for (int i = 0; i < BLOCKS; i++)
        kept = memset(allocate(BLOCK), 1, BLOCK);
}

static void announce(void) { dprintf(STDOUT_FILENO, "%d\n", getpid()); }

int main(int count, char **arguments) {
    if (IS("daemon") && daemon(1, 1) == 0) {
        announce();
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        sleep(20);
    }
    leak(IS("private-allocator") ? map : malloc);
    if (IS("worker") && fork() > 0)
        return wait(NULL) < 0;
    announce();
    // Until its input ends, or for a time.
    count > 2 ? sleep(atoi(arguments[2])) : getchar();
}
