// A bounded model checker. The threads are coroutines, so a schedule is forced and repeatable. It
// explores orders of operations; ThreadSanitizer checks their memory ordering (core_unit.c).
#include "interleave.h"

#include "../../libpoireau/base/process.h"

#include <limits.h>
#include <ucontext.h>

static struct thread {
    ucontext_t context;
    void (*body)(void);
    bool is_done;
    char stack[256 * KIB];
} threads[2], *running;

static ucontext_t scheduler;
static long steps_left;

void interleave_step(void) {
    if (!running || steps_left-- > 0)
        return;
    unsigned depth = reentry_depth; // a real thread has its own
    swapcontext(&running->context, &scheduler);
    reentry_depth = depth;
}

static void enter(void) {
    running->body();
    running->is_done = true;
}

static void prepare(struct thread *thread, void (*body)(void)) {
    getcontext(&thread->context);
    thread->context.uc_stack = (stack_t){.ss_sp = thread->stack, .ss_size = sizeof thread->stack};
    thread->context.uc_link = &scheduler;
    thread->body = body;
    thread->is_done = false;
    makecontext(&thread->context, enter, 0);
}

// Returns whether the thread has ended.
static bool run(struct thread *thread, long steps) {
    running = thread;
    steps_left = steps;
    if (!thread->is_done)
        swapcontext(&scheduler, &thread->context);
    running = NULL;
    reentry_depth = 0;
    return thread->is_done;
}

long interleave(const struct race *race) {
    long schedules = 0;
    for (int first = 0; first < 2; first++) {
        bool first_ended = false;
        for (long i = 1; !first_ended; i++) {
            bool second_ended = false;
            for (long j = 1; !second_ended; j++, schedules++) {
                if (race->before)
                    race->before();
                prepare(&threads[0], race->a);
                prepare(&threads[1], race->b);
                first_ended = run(&threads[first], i);
                second_ended = run(&threads[!first], j);
                run(&threads[first], LONG_MAX);
                run(&threads[!first], LONG_MAX);
                race->after();
            }
        }
    }
    return schedules;
}
