// usage: stacks COUNT [workers]. Holds a block from each of COUNT stacks, until its input ends.
// With `workers`, a new child does so each second, from stacks that none has had before.
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void **kept;

static void *descend(long path, int depth, size_t size) {
    if (!depth)
        return malloc(size);
    if (path & 1)
        return descend(path >> 1, depth - 1, size);
    return descend(path >> 1, depth - 1, size);
}

static void hold(long first, long count) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    kept = calloc(count, sizeof *kept);
    for (long n = 0; n < count; n++)
        kept[n] = descend(first + n, 20, 100 + n % 1000);
}

int main(int count, char **words) {
    long stacks = atol(words[1]);
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    hold(0, count > 2 ? 1 : stacks);
    (void)!write(STDOUT_FILENO, "\n", 1);
    for (long first = 1; !poll(&input, 1, count > 2 ? 0 : -1); first += stacks) {
        if (!fork()) {
            hold(first, stacks);
            sleep(1);
            exit(0);
        }
        wait(NULL);
    }
    return 0;
}
