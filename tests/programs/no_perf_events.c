// Runs a command that may not call perf_event_open, as under a container's default filter.
#include "../hazards/filter.h"

#include <sys/syscall.h>

int main(int count, char **words) {
    filter((int[]){SYS_perf_event_open}, 1, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
    return execvp(words[1], words + 1);
}
