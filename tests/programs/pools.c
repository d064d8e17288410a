// Keeps COUNT blocks of SIZE from each source, among churn of the same size, and then ends as told.
// With -DWRAPPED it has no pools, and knows nothing of the sampler.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define SITE __attribute__((noinline))

enum { COUNT = 1000, SIZE = 4096 };

void *volatile sink;

#ifndef WRAPPED
#include <poireau.h>

struct pool {
    char *top, *end;
    void *spare;
};

static char fixed[(COUNT + 1) * SIZE];
static struct pool in_data = {fixed, fixed + sizeof fixed}, in_malloc, in_mapping;

static inline __attribute__((always_inline)) void *get(struct pool *pool) {
    enum { HEADER = 64, CHUNK = HEADER + 64 * SIZE };
    if (!pool->spare && pool->top == pool->end) {
        int access = PROT_READ | PROT_WRITE, flags = MAP_PRIVATE | MAP_ANONYMOUS;
        char *chunk = pool == &in_malloc ? malloc(CHUNK) : mmap(0, CHUNK, access, flags, -1, 0);
        *pool = (struct pool){chunk + HEADER, chunk + CHUNK};
    }
    void *block = pool->spare ? pool->spare : (pool->top += SIZE) - SIZE;
    pool->spare = NULL;
    poireau_record_alloc(block, SIZE);
    return block;
}

SITE void churn_in_pool(void) {
    void *block = get(&in_data);
    poireau_record_free(block);
    in_data.spare = block;
}

SITE void by_pool(void) { sink = get(&in_data); }
SITE void by_pool_in_malloc(void) { sink = get(&in_malloc); }
SITE void by_pool_in_mapping(void) { sink = get(&in_mapping); }
#endif

SITE void churn(void) { free(sink = realloc(calloc(1, SIZE), 2 * SIZE)); }
SITE void by_malloc(void) { sink = malloc(SIZE); }
SITE void by_calloc(void) { sink = calloc(1, SIZE); }
SITE void by_realloc(void) { sink = realloc(malloc(SIZE / 2), SIZE); }
SITE void by_aligned(void) { posix_memalign((void **)&sink, 64, SIZE); }
SITE void by_asprintf(void) { asprintf((char **)&sink, "%*s", SIZE - 1, ""); }

SITE void by_failed_realloc(void) {
    sink = malloc(SIZE);
    if (realloc(sink, (size_t)1 << 62))
        abort();
}

int main(int count, char **words) {
    const char *end = count > 1 ? words[1] : "";
    for (int i = 0; i < COUNT; i++) {
#ifndef WRAPPED
        churn_in_pool(), by_pool(), by_pool_in_malloc(), by_pool_in_mapping();
#endif
        churn(), by_malloc(), by_calloc(), by_realloc(), by_aligned(), by_asprintf();
        by_failed_realloc();
    }
    if (!strcmp(end, "kill"))
        raise(SIGKILL);
    if (!strcmp(end, "crash"))
        exit(128 + SIGSEGV);
    if (!strcmp(end, "_exit"))
        _exit(0);
    if (!strcmp(end, "exec"))
        execlp("true", "true", NULL);
    if (!strcmp(end, "child") && fork() == 0) {
        by_malloc();
        raise(SIGKILL);
    }
    if (!strcmp(end, "wait") && write(STDOUT_FILENO, "\n", 1) == 1)
        pause();
    wait(NULL);
}
