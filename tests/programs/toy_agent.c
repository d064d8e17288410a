// Plays a runtime with a collected heap, through the agents' interface, and then kills itself.
// usage: toy_agent STEPS LAST_COLLECTION LAST_LEAK. There is a collection at every 20th step.
#include "../../libpoireau/runtimes/agent.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { SIZE = 100000, CACHED = 10, MOST_STEPS = 1000 };

struct birth {
    struct heap_birth common;
    const char *function;
};

static const struct agent_interface *library;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static void add_frames(const struct given_stack *stack, struct runtime_walk *walk) {
    const char *function = ((const struct birth *)stack)->function;
    walk->add(walk, &(struct language_frame){
                        LANGUAGE_JAVA, 7, {function, strlen(function)}, {"Toy.java", 8}});
}

static struct heap_sample *allocate(const char *function) {
    struct birth birth = {{{add_frames}, SIZE, 1024, now()}, function};
    return library->begin_sample(HEAP_JAVA, &birth.common);
}

int main(int count, char **words) {
    __typeof__(&poireau_agent_interface) get = dlsym(RTLD_DEFAULT, "poireau_agent_interface");
    library = get(AGENT_INTERFACE);
    library->begin_own_work();
    library->show_status(HEAP_JAVA, HEAP_SAMPLED);
    library->review_period(HEAP_JAVA, 0);
    static struct heap_sample *leaked[MOST_STEPS], *cached[MOST_STEPS];
    for (int step = 1, oldest = 1; step <= atoi(words[1]); step++, usleep(5000)) {
        leaked[step] = step <= atoi(words[3]) ? allocate("Toy.leak") : NULL;
        cached[step] = allocate("Toy.cache");
        if (step % 20 || step > atoi(words[2]))
            continue;
        for (int n = 1; n <= step; n++) {
            if (leaked[n])
                library->settle_sample(leaked[n]);
            if (n > step - CACHED)
                library->settle_sample(cached[n]);
        }
        for (; oldest <= step - CACHED; oldest++)
            library->end_sample(cached[oldest]);
        library->count_collection(HEAP_JAVA, now());
    }
    raise(SIGKILL);
}
