// The child of vfork resets its handlers, as CPython's subprocess does. The parent keeps its own.
#include "check.h"

static char *page;

static void open_page(int number) { mprotect(page, PAGE, PROT_READ | PROT_WRITE); }

int main(void) {
    churn(5);
    page = map_pages(PAGE, PROT_NONE);
    signal(SIGSEGV, open_page);
    pid_t child = vfork();
    if (child == 0) {
        struct sigaction old;
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = SIG_DFL}, &old);
        _exit(old.sa_handler != open_page);
    }
    child_succeeds(child);
    *(volatile char *)page = 1;
}
