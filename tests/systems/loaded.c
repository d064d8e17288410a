// Stands in for a shell that searches its own mappings for the library.
#include <stdio.h>
#include <string.h>

int main(void) {
    char line[4096];
    for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);)
        if (strstr(line, "libpoireau"))
            return 0;
    return 1;
}
