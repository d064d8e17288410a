// usage: calls FUNCTION COUNT SIZE. Makes the calls between two marks that strace can see.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static size_t size;
static char function;

__attribute__((noinline)) void *measured(void *unused) {
    void *small = function == 'r' ? malloc(1) : NULL;
    free(function == 'c' ? calloc(size / 8, 8) : small ? realloc(small, size) : malloc(size));
    return NULL;
}

int main(int count, char **words) {
    function = words[1][0];
    size = atol(words[3]);
    for (int round = function == 'w' ? 0 : 1; round < 2; round++) {
        write(-1, "begin", 5);
        for (long call = atol(words[2]); call > 0; call--) {
            pthread_t thread;
            if (function != 't')
                measured(NULL);
            else if (pthread_create(&thread, NULL, measured, NULL) == 0)
                pthread_join(thread, NULL);
        }
    }
    write(-1, "end", 3);
}
