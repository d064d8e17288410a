// usage: fates [RIGHTS END]... Forks a worker for each pair, which loses rights, leaks and ends.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define IS(word, name) (strcmp(word, name) == 0)

static void *volatile kept;

__attribute__((noinline)) void leak(void) {
    for (int i = 0; i < 20; i++)
        kept = malloc(1000000);
}

// As a sandbox does, it forbids making, moving and removing files.
static int install_filter(void) {
#define REFUSE(call) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 1)
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        REFUSE(ftruncate),
        REFUSE(unlinkat),
        REFUSE(renameat),
        REFUSE(renameat2),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

static int lose(const char *rights) {
    if (IS(rights, "setuid"))
        return setgid(65534) || setuid(65534);
    if (IS(rights, "chroot"))
        return chroot(".");
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || (IS(rights, "seccomp") && install_filter());
}

// ./next is this program again; it is static if there is no loader to be had.
static void work(const char *rights, const char *end) {
    if (lose(rights))
        abort();
    dprintf(STDOUT_FILENO, "%s %s %d\n", rights, end, getpid());
    if (IS(end, "exec"))
        execl("./next", "next", NULL), abort();
    if (IS(end, "failed-exec"))
        execl("./missing", "missing", NULL);
    leak();
    IS(end, "exit") ? exit(0) : raise(SIGKILL);
}

int main(int count, char **arguments) {
    if (count == 1)
        leak();
    for (int i = 1; i < count; i += 2)
        if (fork() == 0)
            work(arguments[i], arguments[i + 1]);
    for (int status; wait(&status) > 0;)
        if (status != 0 && status != SIGKILL)
            return 9;
}
