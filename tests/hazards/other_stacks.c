// Allocation on a coroutine's stack, in a handler on an alternate stack, under a storm of signals,
// and in the loader's callback.
#include "check.h"
#include <link.h>
#include <sys/time.h>
#include <ucontext.h>

static volatile int ticks;

static void coroutine(void) { churn(50); }
static void allocate(int number) { churn(50); }
static void tick(int number) { ticks++; }
static int in_loader(struct dl_phdr_info *module, size_t size, void *unused) {
    return churn(10), 0;
}

static stack_t fenced_stack(void) {
    char *fence = map_pages(384 * KiB, PROT_NONE);
    CHECK(mprotect(fence + 128 * KiB, 128 * KiB, PROT_READ | PROT_WRITE) == 0);
    return (stack_t){.ss_sp = fence + 128 * KiB, .ss_size = 128 * KiB};
}

int main(void) {
    ucontext_t outer, inner;
    getcontext(&inner);
    inner.uc_stack = fenced_stack();
    inner.uc_link = &outer;
    makecontext(&inner, coroutine, 0);
    CHECK(swapcontext(&outer, &inner) == 0);

    stack_t alternate = fenced_stack();
    CHECK(sigaltstack(&alternate, NULL) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = allocate, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    while (ticks < 100)
        churn(10);
    dl_iterate_phdr(in_loader, NULL);
}
