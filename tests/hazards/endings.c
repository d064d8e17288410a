// Allocation is no cancellation point, and works in cleanup handlers, TLS destructors and at exit.
#include "check.h"

static pthread_key_t key;
static int finished, destroyed;

static void destroy(void *block) {
    verify_free(block, 9000, 3);
    churn(10);
    if (++destroyed < 3)
        pthread_setspecific(key, filled(9000, 3));
}

static void *cancelled(void *unused) {
    pthread_setspecific(key, filled(9000, 3));
    pthread_cleanup_push((void (*)(void *))churn_once, NULL);
    pthread_cancel(pthread_self());
    churn(200);
    finished = 1;
    pthread_testcancel();
    pthread_cleanup_pop(0);
    return NULL;
}

static void at_exit(void) { churn(50); }
__attribute__((destructor)) static void destructor(void) { churn(50); }

int main(void) {
    atexit(at_exit);
    pthread_key_create(&key, destroy);
    CHECK(join(start(cancelled, NULL)) == PTHREAD_CANCELED);
    CHECK(finished && destroyed == 3);
}
