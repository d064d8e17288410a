// usage: forks SIZE COUNT. Forks children, one at a time, that each allocate SIZE bytes and exit.
// With a SIZE of 0 they allocate nothing.
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **words) {
    const size_t size = atol(words[1]);
    free(malloc(100000)); // a server has taken samples before it forks
    for (int left = atoi(words[2]); left > 0; left--) {
        int status = 1;
        if (fork() == 0) {
            if (size)
                *(volatile char *)malloc(size) = 1;
            exit(0);
        }
        wait(&status);
        if (status)
            return 1;
    }
}
