// usage: stacks own | merged. Threads that hold a block each, and many that end and are not joined.
// `merged` lays their stacks out as glibc does from 2.42: one mapping, with guards marked inside.
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { HOLDERS = 3, ENDED = 100, STACK = 2 << 20, GUARD_INSTALL = 102 };
static sem_t started;

#define SITE __attribute__((noinline))
SITE void *for_first(void) { return memset(malloc(1000000), 1, 1000000); }
SITE void *for_second(void) { return memset(malloc(1000000), 2, 1000000); }
SITE void *for_third(void) { return memset(malloc(1000000), 3, 1000000); }

static void *run(void *argument) {
    static const char *names[] = {"first", "second", "third"};
    static void *(*const sites[])(void) = {for_first, for_second, for_third};
    long number = (long)argument;
    void *volatile block = number < HOLDERS ? sites[number]() : NULL;
    if (block)
        prctl(PR_SET_NAME, names[number]);
    sem_post(&started);
    while (block)
        pause();
    return NULL;
}

int main(int count, char **words) {
    size_t guard = getpagesize(), each = guard + STACK;
    char *all = mmap(NULL, (HOLDERS + ENDED) * each, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    madvise(all, (HOLDERS + ENDED) * each, MADV_NOHUGEPAGE); // as MAP_STACK does from Linux 6.7
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    sem_init(&started, 0, 0);
    for (long number = 0; number < HOLDERS + ENDED; number++) {
        pthread_t thread;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, STACK);
        if (strcmp(words[1], "merged") == 0) {
            madvise(all + number * each, guard, GUARD_INSTALL); // older kernels leave it empty
            pthread_attr_setstack(&attributes, all + number * each + guard, STACK);
        }
        if (pthread_create(&thread, &attributes, run, (void *)number))
            return 1;
        sem_wait(&started);
    }
    puts("ready");
    fflush(stdout);
    // A wait for a lock is no place to attach, so another thread must be the one.
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    pthread_mutex_lock(&lock);
}
