// usage: starts PRELOAD. Prints the microseconds from spawning a program to its end, at the median.
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>

enum { STARTS = 201 };

static int by_size(const void *a, const void *b) { return *(long *)a - *(long *)b; }

int main(int count, char **words) {
    char setting[4200];
    long spent[STARTS];
    snprintf(setting, sizeof setting, "LD_PRELOAD=%s", words[1]);
    for (int start = 0; start < STARTS; start++) {
        struct timespec began, ended;
        pid_t child;
        clock_gettime(CLOCK_MONOTONIC, &began);
        posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL},
                    (char *[]){setting, NULL});
        waitpid(child, NULL, 0);
        clock_gettime(CLOCK_MONOTONIC, &ended);
        spent[start] = (ended.tv_sec - began.tv_sec) * 1000000000 + ended.tv_nsec - began.tv_nsec;
    }
    qsort(spent, STARTS, sizeof *spent, by_size);
    printf("%f\n", spent[STARTS / 2] / 1e3);
}
