// Makes a script's calls on its threads, and measures time and memory.
//
// There is no conductor. Whichever thread finishes a round last reads the next and wakes its lanes,
// and the clock runs only in between.
#include "../../base/old_glibc.h"
#include "script.h"
#include "support.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

USE_FIRST_VERSION(dladdr);
USE_FIRST_VERSION(dlsym);
USE_FIRST_VERSION(pthread_attr_setstacksize);
USE_FIRST_VERSION(pthread_create);
USE_FIRST_VERSION(sem_init);
USE_FIRST_VERSION(sem_post);
USE_FIRST_VERSION(sem_wait);

enum { STACK_SIZE = 256 * 1024, SPINS = 2000, PROGRESS_BETWEEN_POINTS = 4 };

struct slot {
    _Atomic(char *) block;
    size_t size;
};

struct lane {
    sem_t turn;
    bool is_running, is_last;
    const struct step *steps;
    uint32_t count;
};

static struct own {
    struct round round;
    struct share shares[MOST_LANES];
    struct step steps[ROUND_STEPS];
    struct lane lanes[MOST_LANES];
    struct slot slots[];
} * own;

static size_t own_bytes, page;
static atomic_uint unfinished;
static double seconds, round_began;
static uint64_t next_point, highest_seen;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

// A figure of /proc/self/status, less our own tables.
static uint64_t measure(const char *field) {
    char text[8192] = {0};
    int file = open("/proc/self/status", O_RDONLY);
    read_fully(file, text, sizeof text - 1);
    close(file);
    const char *line = strstr(text, field);
    uint64_t bytes = line ? 1024 * old_strtoull(line + strlen(field), NULL, 10) : 0;
    bytes = bytes > own_bytes ? bytes - own_bytes : 0;
    highest_seen = bytes > highest_seen ? bytes : highest_seen;
    return bytes;
}

// stdio's buffers would come from the allocator under test.
#define SAY(...) \
    do { \
        static char line[8192]; \
        (void)snprintf(line, sizeof line, __VA_ARGS__); \
        write_fully(STDOUT_FILENO, line, strlen(line)); \
    } while (0)

static struct slot take(uint32_t index) {
    struct slot *slot = &own->slots[index];
    char *block = NULL;
    for (unsigned spins = 1; !(block = atomic_load_explicit(&slot->block, memory_order_acquire));
         spins++)
        if (spins % SPINS == 0)
            sched_yield();
    atomic_store_explicit(&slot->block, NULL, memory_order_relaxed);
    return (struct slot){block, slot->size};
}

static char *call(struct step step, char *old) {
    void *block = NULL;
    switch (step.kind) {
    case TRACE_MALLOC:
        return malloc(step.size);
    case TRACE_CALLOC:
        return calloc(1, step.size);
    case TRACE_REALLOC:
        return realloc(old, step.size + !step.size);
    default: {
        size_t alignment =
            trace_has_alignment(step.kind) ? (size_t)1 << (step.alignment_log & 63) : page;
        return posix_memalign(&block, alignment, step.size) ? NULL : block;
    }
    }
}

static void perform(struct step step) {
    struct slot old = step.from ? take(step.from) : (struct slot){.size = 0};
    if (step.kind == TRACE_FREE) {
        free(old.block);
        return;
    }
    volatile char *block = call(step, old.block);
    if (!block)
        fail("it ran out of memory");
    for (size_t at = old.size; at < step.size; at += page - (uintptr_t)(block + at) % page)
        block[at] = 1;
    own->slots[step.to].size = step.size;
    atomic_store_explicit(&own->slots[step.to].block, (char *)block, memory_order_release);
}

static _Noreturn void conclude(void) {
    uint64_t final = measure("VmRSS:");
    measure("VmHWM:");
    SAY("seconds %.9f\npeak_rss_bytes %" PRIu64 "\nfinal_rss_bytes %" PRIu64 "\n", seconds,
        highest_seen, final);
    _exit(0);
}

static void *run_lane(void *argument);

static void wake(struct lane *lane) {
    if (!lane->is_running) {
        pthread_t thread;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, STACK_SIZE);
        pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
        lane->is_running = true;
        if (pthread_create(&thread, &attributes, run_lane, lane))
            fail("it could not start a thread");
    }
    sem_post(&lane->turn);
}

static void begin_round(void) {
    struct round *round = &own->round;
    if (round->progress >= next_point) {
        SAY("point %.9f %" PRIu64 " %" PRIu64 "\n", seconds, measure("VmRSS:"), round->live_bytes);
        next_point = round->progress + PROGRESS_BETWEEN_POINTS;
    }
    if (read_fully(STDIN_FILENO, round, sizeof *round) < sizeof *round)
        conclude();
    uint32_t shares = round->shares;
    read_fully(STDIN_FILENO, own->shares, shares * sizeof *own->shares);
    read_fully(STDIN_FILENO, own->steps, round->steps * sizeof *own->steps);
    const struct step *steps = own->steps;
    unfinished = shares;
    round_began = now();
    for (uint32_t index = 0; index < shares; index++) {
        struct share share = own->shares[index];
        struct lane *lane = &own->lanes[share.lane];
        lane->steps = steps;
        lane->count = share.steps;
        lane->is_last = share.is_last;
        steps += share.steps;
        wake(lane);
    }
}

static void *run_lane(void *argument) {
    struct lane *lane = argument;
    for (bool is_last = false; !is_last;) {
        while (sem_wait(&lane->turn) != 0)
            continue;
        for (uint32_t step = 0; step < lane->count; step++)
            perform(lane->steps[step]);
        is_last = lane->is_last;
        lane->is_running = !is_last;
        if (atomic_fetch_sub(&unfinished, 1) == 1) {
            seconds += now() - round_began;
            begin_round();
        }
    }
    return NULL;
}

void play(size_t slots) {
    Dl_info allocator = {0};
    dladdr(dlsym(RTLD_DEFAULT, "malloc"), &allocator);
    SAY("allocator %s\n", allocator.dli_fname ? allocator.dli_fname : "");
    page = (size_t)sysconf(_SC_PAGESIZE);
    own_bytes = sizeof *own + slots * sizeof *own->slots;
    own = memset(reserve(own_bytes), 0, own_bytes); // resident now, so that it can be subtracted
    for (int lane = 0; lane < MOST_LANES; lane++)
        sem_init(&own->lanes[lane].turn, 0, 0);
    own->lanes[0].is_running = true;
    begin_round();
    run_lane(&own->lanes[0]);
}
