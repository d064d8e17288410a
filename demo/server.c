// A small daemon with a table built at start-up, a cache, and one leak.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROUTES = 400, CACHED = 256, PAGE = 64 * 1024, REPLY = 48 * 1024, LOSE_ONE_IN = 8 };

static void *routes[ROUTES], *cache[CACHED];

static char *xmalloc(size_t size) {
    char *block = malloc(size);
    if (!block) {
        perror("server");
        exit(1);
    }
    return memset(block, 1, size);
}

static void load_routes(void) {
    for (int route = 0; route < ROUTES; route++)
        routes[route] = xmalloc(PAGE);
}

static void cache_page(unsigned request) {
    free(cache[request % CACHED]);
    cache[request % CACHED] = xmalloc(PAGE);
}

static void lose_reply(unsigned request) {
    char *reply = xmalloc(REPLY);
    if (request % LOSE_ONE_IN == 0)
        return; // the leak
    free(reply);
}

static void handle_request(unsigned request) {
    cache_page(request);
    lose_reply(request);
}

int main(void) {
    alarm(60);
    load_routes();
    for (unsigned request = 0;; request++) {
        handle_request(request);
        usleep(500);
    }
}
