#include "support.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

void fail(const char *message) {
    dprintf(STDERR_FILENO, "%s\n", message);
    _exit(1);
}

void *reserve(size_t length) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (memory == MAP_FAILED)
        fail("there is no memory for the replayer's tables");
    return memory;
}

size_t read_fully(int file, void *buffer, size_t length) {
    size_t done = 0;
    while (done < length) {
        ssize_t got = read(file, (char *)buffer + done, length - done);
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            fail("the trace could not be read");
        done += got > 0 ? (size_t)got : 0;
    }
    return done;
}

void write_fully(int file, const void *buffer, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t put = write(file, (const char *)buffer + done, length - done);
        if (put < 0 && errno != EINTR)
            fail("the converted trace could not be written");
        done += put > 0 ? (size_t)put : 0;
    }
}
