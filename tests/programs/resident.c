// Takes memory of one kind, says "ready", and after a line of input trims and says it again.
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define SITE __attribute__((noinline, noipa))
#define MAP(at, size, flags) mmap(at, size, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0)
enum { MIB = 1 << 20, BLOCKS = 12000 };
static void *volatile sink;

static void *filled(void *start, size_t size) { return sink = memset(start, 1, size); }

static void *fragment(void *unused) {
    void **blocks = malloc(BLOCKS * sizeof *blocks);
    for (int i = 0; i < BLOCKS; i++) {
        blocks[i] = filled(malloc(4000), 4000);
        if (i % 8 == 7)
            filled(malloc(4000), 4000);
    }
    for (int i = 0; i < BLOCKS; i++)
        free(blocks[i]);
    return blocks;
}

static void *linger(void *unused) { return puts("ready"), fflush(stdout), pause(), NULL; }
static void *nothing(void *unused) { return NULL; }
static void *detach_self(void *unused) { return (void *)(long)pthread_detach(pthread_self()); }

#define THREADS(name, routine, then) \
    SITE static void name(void) { \
        pthread_t thread; \
        for (int i = 0; i < 50; i++, sink = 0) \
            if (pthread_create(&thread, NULL, routine, NULL) == 0) \
                then; \
    }
THREADS(forgotten, nothing, (void)0)
THREADS(joined, nothing, pthread_join(thread, NULL))
THREADS(detached, nothing, pthread_detach(thread))
THREADS(self_detached, detach_self, (void)0)

SITE static char *cut_up(void) { return filled(MAP(0, 64 * MIB, MAP_PRIVATE), 64 * MIB); }
SITE static void laid_over(char *at) { filled(MAP(at, 8 * MIB, MAP_PRIVATE | MAP_FIXED), 8 * MIB); }
SITE static char *moved_from(void) { return sink = MAP(0, 8 * MIB, MAP_PRIVATE); }
SITE static void moved_to(char *old) {
    filled(mremap(old, 8 * MIB, 16 * MIB, MREMAP_MAYMOVE), 12 * MIB);
}
SITE static void reserved(void) { sink = MAP(0, 512 * MIB, MAP_PRIVATE | MAP_NORESERVE); }
SITE static void drip(void) {
    filled(MAP(0, MIB, MAP_PRIVATE), MIB / 2);
    sink = 0;
}

static void churn_once(int signal) {
    char *start = MAP(0, 6 * MIB, MAP_PRIVATE);
    MAP(start + MIB, MIB, MAP_PRIVATE | MAP_FIXED);
    munmap(start + 3 * MIB, MIB);
    munmap(start + 4 * MIB, 2 * MIB);
    munmap(start, 3 * MIB);
}

static void *churn(void *unused) {
    for (int i = 0; i < 4000; i++) {
        churn_once(0);
        if (i % 500 == 0 && !fork())
            churn_once(0), _exit(0);
    }
    return NULL;
}

static void storm(void) {
    pthread_t threads[4];
    signal(SIGPROF, churn_once);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, churn, NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    signal(SIGPROF, SIG_IGN);
    for (int status; wait(&status) > 0;)
        if (status)
            abort();
    reserved();
}

int main(int count, char **words) {
    pthread_t thread;
    static char input[BUFSIZ];
    setbuf(stdin, input); // or the first read would allocate, after "ready"
    switch (words[1][0]) {
    case 'f':
        pthread_create(&thread, NULL, fragment, NULL);
        pthread_join(thread, NULL);
        fragment(NULL);
        break;
    case 'k': // each kind
        filled(malloc(24 * MIB), 24 * MIB);
        filled(MAP(0, 16 * MIB, MAP_PRIVATE), 16 * MIB);
        filled(aligned_alloc(MIB, 8 * MIB), 8 * MIB);
        sink = filled(malloc(12 * MIB), 12 * MIB); // split from its header, as numpy's arrays are
        madvise((char *)((long)sink | 4095) + 1, 11 * MIB, MADV_DONTDUMP);
        filled(MAP(0, 256 * MIB, MAP_SHARED), 40 * MIB);
        break;
    case 'w': // workers that share all of a segment
        filled(MAP(0, 40 * MIB, MAP_PRIVATE), 40 * MIB);
        if (!fork() || !fork())
            pause();
        break;
    case 'm': {
        char *whole = cut_up();
        munmap(whole, 4 * MIB);
        munmap(whole + 16 * MIB, 8 * MIB);
        laid_over(whole + 60 * MIB - 8 * MIB);
        munmap(whole + 30 * MIB + 1, MIB); // refused
        moved_to(moved_from());
        reserved();
        break;
    }
    case 's':
        storm();
        break;
    case 't':
        forgotten(), joined(), detached(), self_detached();
        break;
    case 'e': // the main thread ends first
        filled(malloc(24 * MIB), 24 * MIB);
        pthread_create(&thread, NULL, linger, NULL);
        pthread_exit(NULL);
    case 'd':
        for (int i = 0; i < 1000; i++, usleep(20000)) {
            drip(), reserved();
            if (i == 80)
                puts("ready"), fflush(stdout);
        }
    }
    do
        puts("ready"), fflush(stdout);
    while (getchar() != EOF && malloc_trim(0) >= 0);
}
