// Prints the pid of a child that never allocates. Both end when the standard input does.
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    char *block = malloc(1 << 20);
    pid_t child = fork();
    if (child == 0)
        exit(read(STDIN_FILENO, block, 1) < 0);
    printf("%d\n", child);
    fflush(stdout);
    wait(NULL);
    free(block);
}
