// vfork, _Fork, a raw fork and posix_spawn leave the parent's blocks as they were.
#include "check.h"
#include <spawn.h>

static void in_child(char *inherited) {
    verify_free(inherited, 50000, 7);
    churn(50);
    _exit(0);
}

int main(void) {
    char *block = filled(50000, 7);
    pid_t (*bare_fork)(void) = dlsym(RTLD_DEFAULT, "_Fork");
    pid_t child = vfork();
    if (child == 0) {
        execl("/bin/true", "true", NULL);
        _exit(1);
    }
    child_succeeds(child);
    if ((child = bare_fork ? bare_fork() : fork()) == 0)
        in_child(block);
    child_succeeds(child);
    if ((child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) == 0)
        in_child(block);
    child_succeeds(child);
    CHECK(posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ) == 0);
    child_succeeds(child);
    churn(50);
    verify_free(block, 50000, 7);
}
