// usage: holder COUNT. Holds that many blocks, from 64 call sites, until its input ends.
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

static void descend(long path, int depth) {
    if (!depth)
        (void)!malloc(64);
    else if (path & 1)
        descend(path >> 1, depth - 1);
    else
        descend(path >> 1, depth - 1);
}

int main(int count, char **words) {
    char byte;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (long block = atol(words[1]); block > 0; block--)
        descend(block % 64, 16);
    (void)!write(STDOUT_FILENO, "\n", 1);
    return read(STDIN_FILENO, &byte, 1);
}
