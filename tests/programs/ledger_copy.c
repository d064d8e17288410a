// usage: ledger_copy FILE. Maps the file, read-only, where a ledger would be, until its input ends.
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int count, char **words) {
    char *place = (char *)(0x2000000000 + 0x1ed0000);
    int file = open(words[1], O_RDONLY);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (mmap(place, lseek(file, 0, SEEK_END), PROT_READ, MAP_SHARED, file, 0) != place)
        return 1;
    puts("mapped");
    fflush(stdout);
    return getchar() != EOF;
}
