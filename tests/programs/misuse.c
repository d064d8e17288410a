// usage: misuse BUG [handler]. One thread allocates, another frees, and the main one misbehaves.
// As C++ it uses new and delete.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __cplusplus
#define NEW(size) new char[size]
#define DELETE(block) delete[](block)
extern "C" {
#else
#define NEW(size) malloc(size)
#define DELETE(block) free(block)
#endif
#define IS(name) (strcmp(bug, name) == 0)

enum { SIZE = 1000 };
static char *block;
static volatile char sink;

void *make_block(void *unused) { return block = NEW(SIZE); }
void *drop_block(void *unused) { return DELETE(block), unused; }

static void in_thread(void *(*body)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, body, NULL);
    pthread_join(thread, NULL);
}

void misbehave(const char *bug) {
    if (IS("read-freed"))
        sink = block[5];
    else if (IS("write-freed"))
        block[5] = 1;
    else if (IS("read-after"))
        sink = block[SIZE + 24];
    else if (IS("write-after"))
        block[SIZE + 24] = 1;
    else if (IS("one-after"))
        block[SIZE] = 1;
    else if (IS("read-before"))
        sink = block[-24];
    else if (IS("one-before"))
        block[-1] = 1;
    else if (IS("null"))
        sink = *(volatile char *)8;
    if (!strstr(bug, "-freed"))
        DELETE(block + (IS("free-inside") ? 16 : 0));
}

static void own_handler(int number) { _exit(42); }
#ifdef __cplusplus
}
#endif

int main(int count, char **words) {
    const char *bug = words[1];
    if (count > 2)
        signal(SIGSEGV, own_handler);
    // A block lies against one guard or the other, so a read may take several tries.
    for (int attempt = 0; attempt < 100; attempt++) {
        in_thread(make_block);
        if (strstr(bug, "-freed") || IS("free-twice"))
            in_thread(drop_block);
        for (int later = 0; later < 1024 && IS("read-freed"); later++)
            free(malloc(SIZE));
        misbehave(bug);
    }
}
