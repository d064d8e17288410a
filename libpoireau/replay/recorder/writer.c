// The file is mapped a window at a time, so a record is safe as soon as it is written, even from
// SIGKILL. A window's disk space is claimed first, so a full disk cannot fault. No descriptor is
// kept. One lock puts the threads' calls in order.
#include "writer.h"

#include "../../base/symbols.h"
#include "../../base/old_glibc.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif

enum {
    LARGEST_PAGE = 65536,
    SMALLEST_WINDOW = 2 * LARGEST_PAGE,
    LARGEST_WINDOW = 1 << 20,
    RECORDS_BETWEEN_CHECKS = 16384,
    SPINS = 200,
    NAMES_TRIED = 1000,
};

// In a page that a child gets as zeroes, so that it starts a trace of its own.
struct writer {
    atomic_bool locked;
    bool stopped;
    uint32_t threads, last_thread, until_check;
    uint64_t check;
    unsigned char *cursor, *limit, *window;
    size_t window_offset, window_length;
    struct trace_header *header;
    ino_t inode;
};

static _Atomic(struct writer *) shared;
static unsigned generation;
static char base_path[PATH_MAX - 32], path[PATH_MAX];
static long root_process;
static pthread_key_t end_key;
static __typeof__(&pthread_setspecific) set_key; // NULL: the ends of threads cannot be seen

static THREAD_LOCAL struct {
    uint64_t last_address;
    uint32_t number;
    unsigned generation;
    bool inside, is_watched;
} thread;

// Another preloaded library may wrap libc's functions, and allocate under its own lock.
static void *map(size_t length, int flags, int file, size_t offset) {
    long address = syscall(SYS_mmap, NULL, length, PROT_READ | PROT_WRITE, flags, file, offset);
    return address == -1 ? NULL : (void *)address;
}

static int open_file(int flags) {
    return (int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC | flags, 0666);
}

static int process_id(void) { return (int)syscall(SYS_getpid); }

static void forget(void) {
    if (shared)
        memset(shared, 0, sizeof *shared);
}

static void record_end(void *unused) { writer_record(TRACE_THREAD_END, 0, 0, NULL); }

// Before glibc 2.34, only a program that is linked with libpthread has these.
static void create_end_key(void) {
    const struct link_map *after_us = symbols_own_object()->l_next;
    __typeof__(&pthread_key_create) create = symbols_from(after_us, "pthread_key_create").address;
    if (create && create(&end_key, record_end) == 0)
        set_key = symbols_from(after_us, "pthread_setspecific").address;
}

static struct writer *create(void) {
    struct writer *first = NULL;
    struct writer *writer = map(sizeof *writer, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!writer)
        return NULL;
    syscall(SYS_madvise, writer, sizeof *writer, MADV_WIPEONFORK);
    if (atomic_compare_exchange_strong(&shared, &first, writer))
        create_end_key();
    else
        syscall(SYS_munmap, writer, sizeof *writer);
    return shared;
}

static void name_spare_file(char *name, int attempt) {
    (void)snprintf(name, PATH_MAX, attempt ? "%s.%d.%d" : "%s.%d", base_path, process_id(),
                   attempt);
}

// The command's own process gets the name that the user gave, for the last program that it runs.
static int create_file(void) {
    const char *given = secure_getenv("POIREAU_TRACE");
    const char *root = secure_getenv("POIREAU_TRACE_PID");
    if (!*base_path && given && root && strlen(given) < sizeof base_path) {
        memcpy(base_path, given, strlen(given) + 1);
        root_process = (long)old_strtoull(root, NULL, 10);
    }
    for (int attempt = 0; *base_path && attempt < NAMES_TRIED; attempt++) {
        name_spare_file(path, attempt);
        if (process_id() == root_process && syscall(SYS_faccessat, AT_FDCWD, path, F_OK) != 0) {
            syscall(SYS_renameat, AT_FDCWD, base_path, AT_FDCWD, path);
            memcpy(path, base_path, sizeof base_path);
        }
        int file = open_file(O_CREAT | O_EXCL);
        if (file >= 0 || errno != EEXIST)
            return file;
    }
    return -1;
}

// NULL, with errno set, if there is no room.
static void *map_part(int file, size_t offset, size_t length) {
    struct rlimit limit;
    if (syscall(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &limit) == 0 &&
        offset + length > limit.rlim_cur) {
        errno = EFBIG;
        return NULL;
    }
    if ((errno = posix_fallocate(file, (off_t)offset, (off_t)length)))
        return NULL;
    void *part = map(length, MAP_SHARED, file, offset);
    if (!part)
        return NULL;
    syscall(SYS_madvise, part, length, MADV_DONTFORK);
    return part;
}

// The header's mapping holds the lock that tells `poireau trace` to leave the file's length alone.
static bool begin(struct writer *writer, int file, ino_t inode) {
    struct trace_header *header = map_part(file, 0, sizeof *header);
    if (!header)
        return false;
    syscall(SYS_flock, file, LOCK_SH | LOCK_NB);
    *header =
        (struct trace_header){TRACE_MAGIC, set_key ? TRACE_VERSION : TRACE_WITHOUT_THREAD_ENDS, 0,
                              sizeof *header << TRACE_CHECK_BITS, (uint32_t)process_id()};
    (void)snprintf(header->name, sizeof header->name, "%s", program_invocation_short_name);
    writer->header = header;
    writer->inode = inode;
    generation++;
    return true;
}

static bool move_window(struct writer *writer, int file) {
    struct stat status;
    if (syscall(SYS_fstat, file, &status) != 0)
        return false;
    if (!writer->header && !begin(writer, file, status.st_ino))
        return false;
    if (status.st_ino != writer->inode) {
        errno = ESTALE;
        return false;
    }
    size_t end = writer->header->end >> TRACE_CHECK_BITS;
    size_t offset = end / LARGEST_PAGE * LARGEST_PAGE;
    size_t length = offset < LARGEST_WINDOW ? SMALLEST_WINDOW : LARGEST_WINDOW;
    unsigned char *window = map_part(file, offset, length);
    if (!window)
        return false;
    if (writer->window)
        syscall(SYS_munmap, writer->window, writer->window_length);
    writer->window = window;
    writer->window_offset = offset;
    writer->window_length = length;
    writer->cursor = window + (end - offset);
    writer->limit = window + length - TRACE_LONGEST_RECORD;
    return true;
}

__attribute__((cold, noinline)) static bool make_room(struct writer *writer) {
    if (writer->stopped)
        return false;
    int saved = errno;
    int cancellation = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    int file = writer->header ? open_file(O_NOFOLLOW) : create_file();
    writer->stopped = file < 0 || !move_window(writer, file);
    if (writer->stopped && writer->header)
        writer->header->stopped_by = (uint32_t)errno;
    if (file >= 0)
        syscall(SYS_close, file);
    pthread_setcancelstate(cancellation, NULL);
    errno = saved;
    return !writer->stopped;
}

static inline unsigned char *put(unsigned char *cursor, uint64_t number) {
    for (; number >= 128; number >>= 7)
        *cursor++ = (unsigned char)(number | 128);
    *cursor = (unsigned char)number;
    return cursor + 1;
}

static inline void append(struct writer *writer, struct trace_call call) {
    unsigned char *cursor = writer->cursor;
    if (thread.generation != generation) {
        thread.generation = generation;
        thread.number = writer->threads++;
        thread.last_address = 0;
    }
    call.thread = thread.number;
    if (writer->last_thread != call.thread) {
        writer->last_thread = call.thread;
        *cursor = TRACE_THREAD;
        cursor = put(cursor + 1, call.thread);
    }
    int64_t distance = (int64_t)(call.address - thread.last_address);
    unsigned flag = !call.address   ? TRACE_NULL
                    : !distance     ? TRACE_SAME
                    : distance & 15 ? TRACE_IN_BYTES
                                    : 0;
    *cursor++ = (unsigned char)(call.kind | flag);
    if (trace_has_alignment(call.kind))
        cursor = put(cursor, call.alignment);
    if (trace_has_size(call.kind))
        cursor = put(cursor, call.size);
    if (!(flag & (TRACE_NULL | TRACE_SAME))) {
        distance >>= flag ? 0 : 4;
        cursor = put(cursor, (uint64_t)distance << 1 ^ (uint64_t)(distance >> 63));
        thread.last_address = call.address;
    }
    uint64_t check = writer->check = trace_check(writer->check, &call);
    if (++writer->until_check == RECORDS_BETWEEN_CHECKS) {
        writer->until_check = 0;
        *cursor = TRACE_CHECK;
        cursor = put(cursor + 1, check);
    }
    writer->cursor = cursor;
    uint64_t end = writer->window_offset + (size_t)(cursor - writer->window);
    atomic_store_explicit(&writer->header->end, end << TRACE_CHECK_BITS | (uint16_t)check,
                          memory_order_release);
}

// Sleeping lets a holder of lower priority run. The raw call is no cancellation point.
__attribute__((cold, noinline)) static void wait_for(struct writer *writer) {
    int saved = errno;
    for (unsigned spins = 1; writer->locked || atomic_exchange(&writer->locked, true); spins++)
        if (spins % SPINS == 0)
            syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 1000}, NULL);
    errno = saved;
}

void writer_record(unsigned kind, size_t alignment, size_t size, const void *address) {
    struct writer *writer = atomic_load_explicit(&shared, memory_order_acquire);
    if (thread.inside || (!writer && !(writer = create())))
        return;
    thread.inside = true;
    if (atomic_exchange_explicit(&writer->locked, true, memory_order_acquire))
        wait_for(writer);
    if (writer->cursor < writer->limit || make_room(writer))
        append(writer, (struct trace_call){kind, 0, alignment, size, (uintptr_t)address});
    atomic_store_explicit(&writer->locked, false, memory_order_release);
    if (UNLIKELY(!thread.is_watched) && set_key) {
        thread.is_watched = true;
        set_key(end_key, &thread);
    }
    thread.inside = false;
}

// Even a program that never allocates leaves a trace. The handler is for kernels before 4.14.
__attribute__((constructor)) static void construct(void) {
    struct writer *writer = shared ? shared : create();
    if (writer && !atomic_exchange(&writer->locked, true)) {
        thread.inside = true;
        if (!writer->header)
            make_room(writer);
        pthread_atfork(NULL, NULL, forget);
        thread.inside = false;
        writer->locked = false;
    }
}
