// The helper of `poireau replay`, which runs `convert` into `play` once for each allocator.
#include "script.h"
#include "support.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **words) {
    const char *command = count == 3 ? words[1] : "";
    if (strcmp(command, "summary") == 0) {
        convert(words[2], -1);
    } else if (strcmp(command, "convert") == 0) {
        fcntl(STDOUT_FILENO, F_SETPIPE_SZ, 2 * sizeof(struct step) * ROUND_STEPS);
        convert(words[2], STDOUT_FILENO);
    } else if (strcmp(command, "play") == 0) {
        play(strtoull(words[2], NULL, 10));
    } else {
        fail("usage: poireau-replay summary FILE | convert FILE | play SLOTS");
    }
    return 0;
}
