// usage: usage [NAME=VALUE]... -- CMD...
// Prints the command's CPU seconds and peak MiB. A child's peak starts from its parent's RSS, so
// the parent must be small.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **words) {
    struct rusage used;
    int status = 0;
    while (strcmp(*++words, "--") != 0)
        putenv(*words);
    if (fork() == 0)
        _exit(execvp(words[1], words + 1));
    wait3(&status, 0, &used);
    double seconds = used.ru_utime.tv_sec + used.ru_stime.tv_sec;
    seconds += (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
    printf("usage %f %f\n", seconds, used.ru_maxrss / 1024.0);
    return status != 0;
}
