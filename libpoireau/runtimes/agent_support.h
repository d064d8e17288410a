// What the agents share. The library itself does not use it.
#pragma once

#include "../base/base.h"
#include "../base/old_glibc.h"
#include "agent.h"

#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef __GLIBC__
USE_FIRST_VERSION(pthread_create);
USE_FIRST_VERSION(pthread_detach);
USE_FIRST_VERSION(pthread_mutex_trylock);
USE_FIRST_VERSION(pthread_once);
USE_FIRST_VERSION(pthread_sigmask);
USE_FIRST_VERSION(sem_init);
USE_FIRST_VERSION(sem_post);
USE_FIRST_VERSION(sem_timedwait);
USE_FIRST_VERSION(sem_trywait);
USE_VERSION(pthread_setname_np, VERSION_OF_THREAD_NAMES);
#endif

#define MILLISECOND UINT64_C(1000000)
#define SECOND (1000 * MILLISECOND)
#define POLL_INTERVAL (250 * MILLISECOND) // between looks for the analyzer's request

// Each agent defines these, and sets the first before anything else.
extern HIDDEN const struct agent_interface *library;
extern HIDDEN const enum collected_heap own_heap;

static inline void end_own_work(const int *unused) { library->end_own_work(); }

#define SCOPED_OWN_WORK \
    __attribute__((cleanup(end_own_work), unused)) const int own_work = \
        (library->begin_own_work(), 0)

// For memory that lasts: it is zeroed, and reports count it as ours.
static inline void *own_allocate(size_t size) {
    void *block = calloc(1, size);
    library->count_own_bytes(own_heap, (int64_t)malloc_usable_size(block));
    return block;
}

static inline void own_free(void *block) {
    library->count_own_bytes(own_heap, -(int64_t)malloc_usable_size(block));
    free(block);
}

static inline uint64_t time_by(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static inline uint64_t time_now(void) { return time_by(CLOCK_MONOTONIC); }

static inline bool heap_is_turned_off(void) {
    const char *setting = getenv("POIREAU_COLLECTED_HEAP");
    return setting && !strcmp(setting, "0");
}

// The thread takes none of the signals that are sent to the process.
static inline bool start_own_thread(void *(*routine)(void *)) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    pthread_t thread;
    bool is_started = !pthread_create(&thread, NULL, routine, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (is_started) {
        pthread_setname_np(thread, "poireau");
        pthread_detach(thread);
    }
    return is_started;
}
