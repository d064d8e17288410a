// usage: holders still|busy|fork. Each site's name says what becomes of its blocks.
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SITE(name) \
    __attribute__((noipa)) void **name(void) { \
        void **block = calloc(1, SIZE); \
        strcpy((char *)(block + 8), "hunter2"); \
        return block; \
    }
#define EACH for (int i = 0; i < COUNT; i++)
enum { COUNT = 200, SIZE = 1000, BYTES = COUNT * sizeof(void *) };

// clang-format off
SITE(lost_alone) SITE(lost_in_lists) SITE(lost_in_rings) SITE(lost_by_a_free) SITE(lost_in_a_thread)
SITE(in_a_list) SITE(by_the_middle) SITE(by_the_slack) SITE(in_a_table) SITE(in_a_split_block)
SITE(in_main_locals) SITE(in_thread_locals) SITE(on_a_stack) SITE(in_a_mapping) SITE(in_shared)
SITE(in_epoll) SITE(in_a_register) SITE(by_a_tag) SITE(by_a_packed_field)
SITE(being_shuffled) SITE(being_relinked) SITE(being_copied) SITE(in_an_inherited_block)
SITE(being_added) SITE(behind_a_dangler) SITE(held_twice)
    // clang-format on

    void **list,
    *middles[COUNT], **slack[COUNT], **table, **split, **parents[COUNT];
void *volatile *volatile deck, **volatile chain, **volatile copied;
void **danglers[COUNT], **strays[COUNT], **owner;
uintptr_t tagged[COUNT];
struct __attribute__((packed)) {
    char odd;
    void *pointer, *padding[2];
    char rest[7];
} packed[COUNT];
__thread void *locals[COUNT];
static pthread_barrier_t barrier;
static volatile sig_atomic_t signals;

static __attribute__((noipa)) void wipe_stack(void) { explicit_bzero(alloca(65536), 65536); }

static __attribute__((noipa)) void **linked(void **(*site)(void), int count, int is_ring) {
    void **first = site(), **head = first;
    while (--count) {
        void **node = site();
        *node = head;
        head = node;
    }
    *first = is_ring ? head : NULL;
    return head;
}

__attribute__((noipa)) void **make_table(void) { return calloc(COUNT, 400); }

static __attribute__((noipa)) void lose(void) {
    void **owners[COUNT];
    EACH lost_alone(), linked(lost_in_lists, 3, 0), linked(lost_in_rings, 3, 1);
    EACH(owners[i] = calloc(1, i % 2 ? 48 : 200))[4] = lost_by_a_free();
    EACH free(owners[i]);
}

static void *keep_in_thread(void *unused) {
    void *volatile own[COUNT];
    pthread_setname_np(pthread_self(), "keeper");
    EACH own[i] = on_a_stack(), locals[i] = in_thread_locals(), lost_in_a_thread();
    wipe_stack();
    pthread_barrier_wait(&barrier);
    for (;;)
        pause();
}

static __attribute__((noipa)) uintptr_t hidden_list(void) {
    return ~(uintptr_t)linked(in_a_register, COUNT, 0);
}

static void *keep_in_register(void *unused) {
    uintptr_t hidden = hidden_list();
    wipe_stack();
    pthread_barrier_wait(&barrier);
#ifdef __x86_64__
    __asm__ volatile("not %%rbx\n 1: mov %1, %%eax\n syscall\n jmp 1b" ::"b"(hidden),
                     "i"(SYS_pause));
#else
    __asm__ volatile("mvn x19, %0\n 1: b 1b" ::"r"(hidden));
#endif
}

static void **mapped(int flags) {
    return mmap(0, 1 << 20, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0);
}

static __attribute__((noipa)) void keep(void) {
    void **private = mapped(MAP_PRIVATE), **shared = mapped(MAP_SHARED);
    int set = epoll_create1(0);
    list = linked(in_a_list, COUNT, 0), table = make_table(), split = malloc(8 << 20);
    madvise((void *)((uintptr_t)split + (4 << 20) & -4096), 1 << 20, MADV_DONTDUMP);
    EACH {
        middles[i] = by_the_middle() + 70;
        slack[i] = calloc(1, 2100);
        slack[i][malloc_usable_size(slack[i]) / 8 - 1] = by_the_slack();
        table[i] = in_a_table(), split[(6 << 17) + i] = in_a_split_block();
        locals[i] = in_main_locals(), private[i] = in_a_mapping(), shared[i] = in_shared();
        tagged[i] = (uintptr_t)by_a_tag() | 0xfffcul << 48, packed[i].pointer = by_a_packed_field();
        epoll_ctl(set, EPOLL_CTL_ADD, eventfd(0, 0), &(struct epoll_event){0, {in_epoll()}});
    }
    owner = calloc(COUNT, 8);
    EACH strays[i] = (void **)(owner[i] = held_twice()) + 70;
    EACH(danglers[i] = calloc(1, 12000))[9] = behind_a_dangler();
    for (int i = 0; i < COUNT; i += 2)
        free(danglers[i]);
    mprotect(private, 1 << 20, PROT_READ);
}

// No block is ever lost here, but none stays in one place.
static void *stir(void *unused) {
    enum { APART = 4096 };
    deck = calloc(COUNT * APART, 8), chain = linked(being_relinked, COUNT, 0),
    copied = malloc(BYTES);
    EACH deck[i * APART] = being_shuffled(), copied[i] = being_copied();
    wipe_stack();
    pthread_barrier_wait(&barrier);
    for (;;) {
        int one = rand() % COUNT * APART, other = rand() % COUNT * APART;
        void *card = deck[one], **before = chain, **old = copied;
        deck[one] = deck[other], deck[other] = card;
        for (int steps = rand() % (COUNT - 1); steps; steps--)
            before = *before;
        void **moved = *before;
        *before = *moved, *moved = chain, chain = moved;
        copied = memcpy(malloc(BYTES + rand() % 3000), old, BYTES);
        free(old);
    }
}

static void *prepend(void *unused) {
    list = linked(being_added, 5 * COUNT, 0);
    pthread_barrier_wait(&barrier);
    for (;; usleep(200)) {
        void **head = calloc(1, 16);
        *head = list;
        __atomic_store_n(&list, head, __ATOMIC_RELEASE);
    }
}

static void start(void *(*routine)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, routine, NULL);
    pthread_barrier_wait(&barrier);
}

static void count_signal(int number) { signals++; }

int main(int count, char **words) {
    pthread_barrier_init(&barrier, NULL, 2);
    signal(SIGRTMIN, count_signal);
    if (!strcmp(words[1], "fork")) {
        EACH parents[i] = calloc(1, SIZE);
        memset(split = malloc(16 << 20), 1, 16 << 20);
        if (fork())
            for (;;)
                pause();
        EACH *parents[i] = in_an_inherited_block();
    } else if (!strcmp(words[1], "busy")) {
        start(stir), start(prepend);
    } else {
        keep(), start(keep_in_thread), start(keep_in_register);
    }
    lose(), wipe_stack();
    do
        dprintf(1, "%d %d\n", getpid(), signals);
    while (getchar() != EOF);
}
