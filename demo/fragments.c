// A daemon that leaks nothing. It loaded a batch, and kept one record in 64.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RECORDS = 50000, SIZE = 2000, KEEP_ONE_IN = 64 };

static void *records[RECORDS];

int main(void) {
    for (int n = 0; n < RECORDS; n++)
        if ((records[n] = malloc(SIZE)))
            memset(records[n], 1, SIZE);
    for (int n = 0; n < RECORDS; n++)
        if (n % KEEP_ONE_IN)
            free(records[n]);
    sleep(600);
}
