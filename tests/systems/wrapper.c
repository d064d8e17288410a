// A preload that logs calls: it allocates under its own lock, and starts before the others.
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

#define WRAP(name) \
    long wrap_##name(long, long, long, long, long, long) __asm__(#name); \
    long wrap_##name(long a, long b, long c, long d, long e, long f) { \
        pthread_mutex_lock(&lock); \
        free(malloc(100)); \
        pthread_mutex_unlock(&lock); \
        return ((__typeof__(&wrap_##name))dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f); \
    }

WRAP(open)
WRAP(close)
WRAP(mmap)
WRAP(madvise)
WRAP(getpid)

__attribute__((constructor)) static void start(void) { wrap_getpid(0, 0, 0, 0, 0, 0); }
