// usage: grower free|exec|keep. Gains 40 MB in two seconds, and ends in one of those ways.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *kept[200];

static void grow(int step) { kept[step] = malloc(200000); }

int main(int count, char **words) {
    for (int step = 0; step < 200; step++, usleep(10000))
        grow(step);
    if (strcmp(words[1], "exec") == 0)
        execl("/bin/true", "true", NULL);
    for (int step = 0; step < 200 && strcmp(words[1], "free") == 0; step++)
        free(kept[step]);
}
