// A collector parks a thread wherever it is, inside the library too. The others never go to sleep.
#include "check.h"

static int parked[2], resumed[2];

static void park(int number) {
    char byte;
    CHECK(write(parked[1], "", 1) == 1 && read(resumed[0], &byte, 1) == 1);
}

static void *hoard(void *unused) {
    for (int count = 0;; count++)
        count % 400 && count < 100000 ? (void)malloc(24) : (void)usleep(1);
}

int main(void) {
    char byte;
    CHECK(pipe(parked) == 0 && pipe(resumed) == 0);
    signal(SIGUSR1, park);
    free(malloc(1));
    pthread_t other = start(hoard, NULL);
    for (int round = 0; round < 150; round++) {
        struct rusage before, after;
        usleep(20);
        CHECK(pthread_kill(other, SIGUSR1) == 0 && read(parked[0], &byte, 1) == 1);
        getrusage(RUSAGE_THREAD, &before);
        for (int i = 0; i < 1500; i++) // enough to need a larger ledger
            CHECK(malloc(24));
        getrusage(RUSAGE_THREAD, &after);
        CHECK(after.ru_nvcsw - before.ru_nvcsw < 200); // a file's pages may need the disk
        CHECK(write(resumed[1], "", 1) == 1);
    }
    _exit(0);
}
