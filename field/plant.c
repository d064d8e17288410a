// Preloaded in front of an allocator, it gives a program missing frees: with PLANT_LEAKS set, one
// in four of the places that free a block do not. The same places fail in every run.
// Under LeakSanitizer or valgrind, it runs a check whenever the file PLANT_CHECK appears.
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>
#include <valgrind/memcheck.h>

enum { FRAMES = 5, ONE_IN = 4 };

int __lsan_do_recoverable_leak_check(void) __attribute__((weak));
void __interceptor_free(void *) __attribute__((weak));
void __libc_free(void *); // Poireau has this too. dlsym is no use here, since it calls free.

static int is_planted, is_checked;

struct place {
    uint64_t hash;
    int frames;
};

// Only the offset within a page is the same from run to run.
static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *data) {
    struct place *place = data;
    if (place->frames)
        place->hash = (place->hash + (_Unwind_GetIP(context) & 4095)) * 0x9e3779b97f4a7c15;
    return ++place->frames < FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void free(void *block) {
    struct place place = {0};
    if (!block)
        return;
    if (is_planted)
        _Unwind_Backtrace(add_frame, &place);
    if (place.frames && (place.hash >> 40) % ONE_IN == 0)
        return;
    // Or the block's next owner would seem to the checker to hold what the last one did.
    if (is_checked)
        explicit_bzero(block, malloc_usable_size(block));
    (__interceptor_free ?: __libc_free)(block);
}

// C++'s operators delete and delete[], without and with a size.
void _ZdlPv(void *) __attribute__((alias("free"), copy(free)));
void _ZdaPv(void *) __attribute__((alias("free"), copy(free)));
void _ZdlPvm(void *) __attribute__((alias("free"), copy(free)));
void _ZdaPvm(void *) __attribute__((alias("free"), copy(free)));

static void *check_when_asked(void *path) {
    for (;; usleep(20000)) {
        if (access(path, F_OK) == 0) {
            if (__lsan_do_recoverable_leak_check)
                __lsan_do_recoverable_leak_check();
            VALGRIND_DO_LEAK_CHECK;
            unlink(path);
        }
    }
    return NULL;
}

__attribute__((constructor)) static void start(void) {
    pthread_t thread;
    is_planted = getenv("PLANT_LEAKS") != NULL;
    if (getenv("PLANT_CHECK"))
        is_checked = !pthread_create(&thread, NULL, check_when_asked, getenv("PLANT_CHECK"));
}
