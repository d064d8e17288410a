// libpoireau-node.so. In Node 24, asking for the map of functions also opens V8's log. That leaves
// a file in the working directory, and goes to standard output where it cannot. NODE_OPTIONS takes
// none of the flags that would prevent it, so this gives V8 a file that keeps nothing.
#include "../../base/symbols.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

// V8 refuses /dev/null, which is not a regular file.
static FILE *open_sink(void) {
    int file = (int)syscall(SYS_memfd_create, "v8.log", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    FILE *sink = fcntl(file, F_ADD_SEALS, F_SEAL_GROW) == 0 ? fdopen(file, "w+") : NULL;
    if (!sink && file >= 0)
        close(file);
    return sink;
}

EXPORT FILE *fopen64(const char *path, const char *mode) {
    static _Atomic(__typeof__(&fopen64)) next;
    if (!LOAD(&next, RELAXED))
        STORE(&next, symbols_from(symbols_own_object()->l_next, "fopen64").address, RELAXED);
    bool is_log = path && *path == 'i' && *mode == 'w' && !fnmatch("isolate-*-v8.log", path, 0);
    FILE *sink = is_log ? open_sink() : NULL;
    return sink ? sink : LOAD(&next, RELAXED)(path, mode);
}
