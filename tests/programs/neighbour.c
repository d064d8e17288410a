// What else a process may hold. Each of these calls back into the library, or goes round it.
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

void *__libc_malloc(size_t size);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

#ifdef ALLOCATOR
// It names its memory under its lock, and has short cuts of its own.
static void *take(size_t size) {
    pthread_mutex_lock(&lock);
    prctl(0x53564d41, 0, 0, 0, "heap");
    pthread_mutex_unlock(&lock);
    return __libc_malloc(size);
}

void *malloc(size_t size) { return take(size); }
char *strdup(const char *text) { return strcpy(take(strlen(text) + 1), text); }
void *_Znwm(size_t size) { return take(size); }
// These two have no short cut, and must not be counted twice.
char *strndup(const char *text, size_t most) { return strcpy(malloc(strlen(text) + 1), text); }
void *_Znam(size_t size) { return malloc(size); }
#else
// It logs calls, which allocates under its lock, and its clock is two days fast.
static void *logged(const char *name) {
    pthread_mutex_lock(&lock);
    free(calloc(1, 100));
    void *next = dlsym(RTLD_NEXT, name);
    pthread_mutex_unlock(&lock);
    return next;
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = ((__typeof__(&clock_gettime))logged("clock_gettime"))(clock, now);
    now->tv_sec += 2 * 86400;
    return result;
}

#define WRAP(name) \
    long wrapped_##name(long, long, long, long, long, long) __asm__(#name); \
    long wrapped_##name(long a, long b, long c, long d, long e, long f) { \
        return ((__typeof__(&wrapped_##name))logged(#name))(a, b, c, d, e, f); \
    }
WRAP(syscall)
WRAP(getauxval)
WRAP(getenv)
WRAP(secure_getenv)
WRAP(dl_iterate_phdr)
#endif
