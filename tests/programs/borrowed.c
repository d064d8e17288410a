// usage: borrowed MODE. Says "ready", and then stays where MODE puts it, for `poireau attach` to
// find. It exits with 1 as soon as it notices a change.
#include <errno.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define IS(name) (strcmp(words[1], name) == 0)
#define SITE __attribute__((noinline))

static void say(const char *line) { write(1, line, strlen(line)); }

static void stay(void) {
    say("ready\n");
    for (;;)
        pause();
}

// Keeps values in every kind of place that a call may spoil, until `stop` is set.
static volatile sig_atomic_t stop;
static void note(int number) { stop = 1; }

#ifdef __x86_64__
#define SPARE "rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, rbx"
static void hold_registers(void) {
    errno = 1234;
    say("ready\n");
    __asm__ goto("sub $256, %%rsp\n mov $0x5a5a, %%eax\n"
                 ".irp r, " SPARE "\n mov %%rax, %%\\r\n .endr\n"
                 "mov %%rax, -128(%%rsp)\n vmovq %%rax, %%xmm0\n"
                 ".irp n, 1, 2, 7, 15\n vpbroadcastq %%xmm0, %%ymm\\n\n .endr\n"
                 "1: .irp r, " SPARE "\n cmp $0x5a5a, %%\\r\n jne %l1\n .endr\n"
                 "cmpq $0x5a5a, -128(%%rsp)\n jne %l1\n"
                 ".irp n, 1, 2, 7, 15\n vextracti128 $1, %%ymm\\n, %%xmm3\n"
                 "vmovq %%xmm3, %%rax\n cmp $0x5a5a, %%rax\n jne %l1\n .endr\n"
                 "cmpl $0, %0\n je 1b\n add $256, %%rsp"
                 :
                 : "m"(stop)
                 : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
                   "r15", "rbx", "memory"
                 : changed);
    exit(errno != 1234);
changed:
    __asm__("mov $231, %eax\n mov $1, %edi\n syscall");
}
#else
#define SPARE "0, 1, 2, 3, 7, 8, 9, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 30"
static void hold_registers(void) {
    errno = 1234;
    say("ready\n");
    __asm__ goto("mov x28, %0\n .irp n, " SPARE "\n mov x\\n, 90\n dup v\\n\\().2d, x0\n .endr\n"
                 "1: .irp n, " SPARE "\n cmp x\\n, 90\n b.ne %l1\n"
                 "mov x27, v\\n\\().d[1]\n cmp x27, 90\n b.ne %l1\n .endr\n"
                 "ldr w27, [x28]\n cbz w27, 1b"
                 :
                 : "r"(&stop)
                 : "x0", "x1", "x2", "x3", "x7", "x8", "x9", "x15", "x16", "x17", "x18", "x19",
                   "x20", "x21", "x22", "x23", "x24", "x27", "x28", "x30", "memory"
                 : changed);
    exit(errno != 1234);
changed:
    _exit(1);
}
#endif

static void wait_for_input(const char *how) {
    struct epoll_event event = {EPOLLIN};
    int set = epoll_create(1);
    char byte;
    epoll_ctl(set, EPOLL_CTL_ADD, 0, &event);
    say("ready\n");
    exit(1 != (*how == 'p'   ? poll(&(struct pollfd){0, POLLIN}, 1, 100000)
               : *how == 'e' ? epoll_wait(set, &event, 1, -1)
                             : read(0, &byte, 1)));
}

static void sleep_on_time(void) {
    time_t began = time(NULL);
    say("ready\n");
    exit(nanosleep(&(struct timespec){20}, NULL) || time(NULL) - began > 21);
}

// Three sites that hold a bounded heap, and one that leaks.
static void (*volatile in_variable)(void *);
SITE void *freed_by_variable(size_t size) { return memset(malloc(size), 1, size); }
SITE void *freed_by_heap(size_t size) { return memset(malloc(size), 2, size); }
SITE void *cached(size_t size) { return memset(malloc(size), 3, size); }
SITE void *leaked(size_t size) { return memset(malloc(size), 4, size); }

static void copy_free(void) {
    static void *ring[500];
    void (*volatile * in_heap)(void *) = malloc(sizeof *in_heap);
    in_variable = *in_heap = free;
    say("ready\n");
    for (unsigned step = 0;; step++) {
        in_variable(freed_by_variable(100 + rand() % 4000));
        (*in_heap)(ring[step % 500]);
        ring[step % 500] = freed_by_heap(100 + rand() % 4000);
        leaked(2000);
        if (step % 8 == 0)
            usleep(1000);
    }
}

static void turn_cache_over(void) {
    static void *ring[20000];
    for (unsigned step = 0;; step++) {
        free(ring[step % 20000]);
        ring[step % 20000] = cached(4000);
        if (step == 20000)
            say("ready\n");
        if (step > 20000 && step % 4 == 0)
            usleep(1000);
    }
}

static void copy_malloc(void) {
    void *(*volatile in_frame)(size_t) = malloc;
    say("ready\n");
    for (;; usleep(1000))
        free(cached(20000)), memset(in_frame(20000), 5, 20000);
}

static void filter_calls(void) {
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow});
}

static void run_coroutine(void) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){malloc(100000), 0, 100000};
    makecontext(&context, stay, 0);
    setcontext(&context);
}

SITE void fill_stack(void) {
    volatile char filler[1000000];
    filler[0] = 1;
    setrlimit(RLIMIT_STACK, &(struct rlimit){sizeof filler + 40000, RLIM_INFINITY});
    stay();
}

int main(int count, char **words) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    signal(SIGUSR1, IS("handler") ? (void (*)(int))stay : note);
    if (IS("registers"))
        hold_registers();
    if (IS("poll") || IS("epoll") || IS("read"))
        wait_for_input(words[1]);
    if (IS("pause"))
        return say("ready\n"), pause(), !stop;
    if (IS("sleep"))
        sleep_on_time();
    if (IS("copies"))
        copy_free();
    if (IS("malloc"))
        copy_malloc();
    if (IS("cache"))
        turn_cache_over();
    if (IS("handler"))
        raise(SIGUSR1);
    if (IS("loader"))
        dl_iterate_phdr((void *)stay, NULL);
    if (IS("coroutine"))
        run_coroutine();
    if (IS("deep"))
        fill_stack();
    if (IS("seccomp"))
        filter_calls();
    stay();
}

#ifdef OWN_MALLOC
void *__libc_malloc(size_t);
void *malloc(size_t size) { return __libc_malloc(size); }
#endif
