#include "system.h"

#include "libc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { READ_WRITE = PROT_READ | PROT_WRITE, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };
enum { NANOSECONDS = 1000000000, NONBLOCKING_RANDOM = 1 };

static ALWAYS_INLINE long invoke(long number, const long argument[static 6]) {
#if defined(__x86_64__)
    register long fourth __asm__("r10") = argument[3], fifth __asm__("r8") = argument[4],
                         sixth __asm__("r9") = argument[5];
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(argument[0]), "S"(argument[1]), "d"(argument[2]), "r"(fourth),
                       "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = argument[0],
                     x1 __asm__("x1") = argument[1], x2 __asm__("x2") = argument[2],
                     x3 __asm__("x3") = argument[3], x4 __asm__("x4") = argument[4],
                     x5 __asm__("x5") = argument[5];
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
#else
    int saved = errno;
    long result = libc.syscall(number, argument[0], argument[1], argument[2], argument[3],
                               argument[4], argument[5]);
    result = result == -1 ? -errno : result;
    errno = saved;
    return result;
#endif
}

#define CALL(name, ...) invoke(SYS_##name, (const long[6]){__VA_ARGS__})

long system_call(long number, const long arguments[static 6]) { return invoke(number, arguments); }

void *system_map_anywhere(size_t length) {
    long result = CALL(mmap, 0, length, READ_WRITE, ANONYMOUS | MAP_NORESERVE, -1);
    // This shows in smaps, where it tells our tables from the host's mappings.
    if (result >= 0)
        CALL(madvise, result, length, MADV_RANDOM);
    return result < 0 ? NULL : (void *)result;
}

void *system_map_once(_Atomic(void *) *place, size_t length) {
    void *present = LOAD(place, ACQUIRE); // pairs with the CAS below
    void *fresh = present ? NULL : system_map_anywhere(length);
    if (!fresh)
        return present;
    if (CAS(place, &present, fresh, ACQUIRE_RELEASE))
        return fresh;
    system_unmap(fresh, length);
    return present;
}

void system_unmap_once(_Atomic(void *) *place, size_t length) {
    void *present = LOAD(place, RELAXED);
    if (present)
        system_unmap(present, length);
}

// A plain hint works on kernels that lack MAP_FIXED_NOREPLACE.
static long map_hinted(void *address, size_t length, int flags, long descriptor) {
    long result = CALL(mmap, (long)address, length, READ_WRITE, flags, descriptor);
    if (result < 0)
        return result;
    if (result == (long)address)
        return 0;
    system_unmap((void *)result, length);
    return -EEXIST;
}

long system_map_at(void *address, size_t length, int flags) {
    return map_hinted(address, length, ANONYMOUS | flags, -1);
}

long system_map_over(void *address, size_t length, int protection) {
    int flags = ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
    long result = CALL(mmap, (long)address, length, protection, flags, -1);
    return result < 0 ? result : 0;
}

long system_extend(void *address, size_t old_length, size_t length) {
    long result = CALL(mremap, (long)address, old_length, length);
    return result < 0 ? result : 0;
}

long system_unmap(void *address, size_t length) { return CALL(munmap, (long)address, length); }

long system_protect(void *address, size_t length, int protection) {
    return CALL(mprotect, (long)address, length, protection);
}

long system_advise(void *address, size_t length, int advice) {
    return CALL(madvise, (long)address, length, advice);
}

static long wait_on(uintptr_t address, int value, uint64_t nanoseconds) {
    struct timespec limit = {(long)(nanoseconds / NANOSECONDS), (long)(nanoseconds % NANOSECONDS)};
    return CALL(futex, address, FUTEX_WAIT_PRIVATE, value, (long)&limit);
}

bool system_can_read(uintptr_t address) {
    long result = wait_on(round_down(address, sizeof(int)), (int)(GOLDEN >> 33), 0);
    return result == -EAGAIN || result == -ETIMEDOUT;
}

void system_sleep(uint64_t nanoseconds) {
    int never_woken = 0;
    wait_on((uintptr_t)&never_woken, 0, nanoseconds);
}

bool system_can_write(void *page) {
    // The kernel adds zero to the page's first word and wakes nobody.
    int add_zero = FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_NE, 0);
    int nobody = 0;
    return CALL(futex, (long)&nobody, FUTEX_WAKE_OP_PRIVATE, 0, 0, (long)page, add_zero) >= 0;
}

static uint64_t read_clock(clockid_t clock) {
    struct timespec now = {0};
    if (!libc.kernel_clock || libc.kernel_clock(clock, &now) != 0)
        CALL(clock_gettime, clock, (long)&now);
    return (uint64_t)now.tv_sec * NANOSECONDS + (uint64_t)now.tv_nsec;
}

uint64_t system_time(void) { return read_clock(CLOCK_MONOTONIC); }
uint64_t system_wall_time(void) { return read_clock(CLOCK_REALTIME); }

uint32_t system_thread_id(void) {
    // The kernel defines a thread's CPU clock as ~tid << 3 | 6, and libc knows it without a call.
    clockid_t clock = 0;
    if (libc.pthread_getcpuclockid && libc.pthread_getcpuclockid(libc.pthread_self(), &clock) == 0)
        return ~(uint32_t)clock >> 3;
    return (uint32_t)CALL(gettid, 0);
}

uint32_t system_process_id(void) { return (uint32_t)CALL(getpid, 0); }

uint32_t system_user_id(void) { return (uint32_t)CALL(geteuid, 0); }

uint64_t system_random(void) {
    uint64_t value = 0;
    CALL(getrandom, (long)&value, sizeof value, NONBLOCKING_RANDOM);
    return value;
}

uint64_t system_limit(int resource) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    CALL(prlimit64, 0, resource, 0, (long)&limit);
    return limit.rlim_cur;
}

static long terminate(char *text, long length) {
    text[length < 0 ? 0 : length] = '\0';
    return length;
}

long system_read_file(const char *path, char *text, size_t room) {
    long descriptor = CALL(openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return terminate(text, descriptor);
    long length = CALL(read, descriptor, (long)text, room - 1);
    CALL(close, descriptor);
    return terminate(text, length);
}

long system_read_unlocked(const char *path, void *start, size_t length) {
    const int flags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    long descriptor = CALL(openat, AT_FDCWD, (long)path, flags);
    if (descriptor < 0)
        return descriptor;
    long result = CALL(flock, descriptor, LOCK_SH | LOCK_NB);
    if (result == 0)
        result = CALL(read, descriptor, (long)start, length);
    CALL(close, descriptor);
    return result;
}

void system_list_directory(const char *path, void (*visit)(const char *name)) {
    struct dirent64 entries[2] = {0};
    long descriptor = CALL(openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC | O_DIRECTORY);
    if (descriptor < 0)
        return;
    for (long length; (length = CALL(getdents64, descriptor, (long)entries, sizeof entries)) > 0;)
        for (long at = 0; at < length;) {
            const struct dirent64 *entry = (const struct dirent64 *)((char *)entries + at);
            visit(entry->d_name);
            at += entry->d_reclen;
        }
    CALL(close, descriptor);
}

long system_read_link(const char *path, char *text, size_t room) {
    return terminate(text, CALL(readlinkat, AT_FDCWD, (long)path, (long)text, room - 1));
}

long system_directory(char *text, size_t room) { return CALL(getcwd, (long)text, room); }

long system_map_new_file(const char *path, size_t size, void *address, size_t length) {
    int flags = O_RDWR | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC;
    long descriptor = CALL(openat, AT_FDCWD, (long)path, flags, 0600);
    if (descriptor < 0)
        return descriptor;
    CALL(flock, descriptor, LOCK_EX | LOCK_NB);
    long result = CALL(ftruncate, descriptor, size);
    if (result == 0)
        result = map_hinted(address, length, MAP_SHARED, descriptor);
    CALL(close, descriptor);
    // Without this, the first fault reads ahead and zeroes megabytes of the hole.
    if (result == 0)
        system_advise(address, length, MADV_RANDOM);
    if (result == 0 && !system_can_write(address)) {
        system_unmap(address, length);
        result = -ENOSPC;
    }
    if (result < 0)
        system_unlink(path);
    return result;
}

long system_rename(const char *from, const char *to) {
    return CALL(renameat2, AT_FDCWD, (long)from, AT_FDCWD, (long)to, 0);
}

long system_unlink(const char *path) { return CALL(unlinkat, AT_FDCWD, (long)path, 0); }

void system_say(const char *text, size_t length) {
    uint64_t fatal = UINT64_C(1) << (SIGPIPE - 1) | UINT64_C(1) << (SIGXFSZ - 1);
    uint64_t before = 0;
    CALL(rt_sigprocmask, SIG_BLOCK, (long)&fatal, (long)&before, sizeof fatal);
    long result = CALL(write, STDERR_FILENO, (long)text, length);
    if (result == -EPIPE || result == -EFBIG) {
        struct timespec at_once = {0};
        CALL(rt_sigtimedwait, (long)&fatal, 0, (long)&at_once, sizeof fatal);
    }
    CALL(rt_sigprocmask, SIG_SETMASK, (long)&before, 0, sizeof before);
}
