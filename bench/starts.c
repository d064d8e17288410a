// usage: starts PRELOAD. Prints the microseconds from spawning a program to its end, at the median.
#include "timing.h"

#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

enum { STARTS = 201 };

int main(int count, char **words) {
    char setting[4200];
    long spent[STARTS];
    snprintf(setting, sizeof setting, "LD_PRELOAD=%s", words[1]);
    for (int start = 0; start < STARTS; start++) {
        long began = nanoseconds();
        pid_t child;
        posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL},
                    (char *[]){setting, NULL});
        waitpid(child, NULL, 0);
        spent[start] = nanoseconds() - began;
    }
    printf("%f\n", quantile(spent, STARTS, 0.5) / 1e3);
}
