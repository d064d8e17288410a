// The little that is taken from libc, the loader and the vDSO. Each is found in its own object, so
// no other preload stands in between. Written once at start-up, and only read afterwards.
#pragma once

#include "base.h"

#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>

// What _dl_find_object fills in, with room for the fields that differ between architectures.
struct found_object {
    uint64_t flags;
    void *start, *end;
    const struct link_map *object;
    uint64_t unused[12];
};

struct libc {
    const struct link_map *object;
    bool is_musl;
    char **arguments;    // the program's own, also when it was started through ld.so
    uintptr_t stack_top; // of the main thread
    // These take no lock and allocate nothing. The last three may be NULL.
    unsigned long (*getauxval)(unsigned long);
    long (*syscall)(long, ...);
    pthread_t (*pthread_self)(void);
    int (*pthread_getcpuclockid)(pthread_t, clockid_t *);
    int (*kernel_clock)(clockid_t, struct timespec *);
    int (*find_object)(void *, struct found_object *); // since glibc 2.35
    // For the constructor, since they may lock and allocate. One of the last two may be NULL.
    int (*at_fork)(void (*)(void), void (*)(void), void (*)(void), void *module);
    int (*on_exit)(void (*)(int status, void *), void *);
    int (*at_exit)(void (*)(void *), void *, void *module);
    // For guard mode.
    int (*sigaction)(int, const struct sigaction *, struct sigaction *);
    int (*raise)(int);
    void (*abort)(void);
};

extern HIDDEN struct libc libc;
extern HIDDEN size_t page_size;

// In libc/. False if this is neither glibc nor musl, and then nothing else may be used.
bool libc_start(void);

// NULL in a set-user-id program.
char **libc_environment(void);

// After libc_start, this serves a late start, when another thread may be changing the real one.
void libc_replace_environment(char ***replacement);
