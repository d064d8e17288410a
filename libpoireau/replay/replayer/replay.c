// The helper of `poireau replay`, which runs `convert` into `play` once for each allocator.
#include "../../base/old_glibc.h"
#include "script.h"
#include "support.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The linker sends the start-up code's call here. An old glibc then runs no constructor of this
// program, which has none.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
typedef int start_function(void *, int, char **, void *, void *, void *, void *);
start_function old_start_main;
__asm__(".symver old_start_main,__libc_start_main@" FIRST_VERSION);

int __wrap___libc_start_main(void *entry, int count, char **words, void *init, void *fini,
                             void *loader_fini, void *stack_end) {
    return old_start_main(entry, count, words, init, fini, loader_fini, stack_end);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

int main(int count, char **words) {
    const char *command = count == 3 ? words[1] : "";
    if (strcmp(command, "summary") == 0) {
        convert(words[2], -1);
    } else if (strcmp(command, "convert") == 0) {
        fcntl(STDOUT_FILENO, F_SETPIPE_SZ, 2 * sizeof(struct step) * ROUND_STEPS);
        convert(words[2], STDOUT_FILENO);
    } else if (strcmp(command, "play") == 0) {
        play(old_strtoull(words[2], NULL, 10));
    } else {
        fail("usage: poireau-replay summary FILE | convert FILE | play SLOTS");
    }
    return 0;
}
