// usage: forks SIZE. Prints the microseconds from a fork to the end of a child that allocates that
// many bytes, at the median. With a SIZE of 0 the child allocates nothing.
#include "timing.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FORKS = 201 };

int main(int count, char **words) {
    const size_t size = atol(words[1]);
    long spent[FORKS];
    free(malloc(100000)); // a server has taken samples before it forks
    for (int child = 0; child < FORKS; child++) {
        long began = nanoseconds();
        if (fork() == 0) {
            if (size)
                *(volatile char *)malloc(size) = 1;
            exit(0);
        }
        wait(NULL);
        spent[child] = nanoseconds() - began;
    }
    printf("%f\n", quantile(spent, FORKS, 0.5) / 1e3);
}
