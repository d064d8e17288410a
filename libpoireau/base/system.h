// Every system call that the library makes. They go straight to the kernel, so none changes errno,
// is a cancellation point or can be interposed. Failure is a negative error number.
#pragma once

#include "base.h"

// For a call that the host asked for.
long system_call(long number, const long arguments[static 6]);

// The calls that glibc's malloc makes too, so any sandbox allows them.
void *system_map_anywhere(size_t length); // NULL on failure
// Returns *place, which the first thread to get there fills with zeroed memory. NULL on failure.
void *system_map_once(_Atomic(void *) *place, size_t length);
void system_unmap_once(_Atomic(void *) *place, size_t length);
long system_map_at(void *address, size_t length, int flags); // never replaces a mapping
long system_map_over(void *address, size_t length, int protection);
// In place. Fails unless one mapping spans exactly the old length.
long system_extend(void *address, size_t old_length, size_t length);
long system_unmap(void *address, size_t length);
long system_protect(void *address, size_t length, int protection);
long system_advise(void *address, size_t length, int advice);
bool system_can_read(uintptr_t address);
void system_sleep(uint64_t nanoseconds);
// Asks the kernel to fault a page in, unchanged, so that a full disk is an error and not SIGBUS.
bool system_can_write(void *page);

uint64_t system_time(void); // nanoseconds of CLOCK_MONOTONIC
uint64_t system_wall_time(void);
uint32_t system_thread_id(void);

// The rest are for start-up and for hosts that are not known to be sandboxed.
uint32_t system_process_id(void);
uint32_t system_user_id(void);
uint64_t system_random(void); // 0 when the kernel refuses
uint64_t system_limit(int resource);
long system_read_file(const char *path, char *text, size_t room);
// Fails if another process has the file locked, as a ledger's writer does.
long system_read_unlocked(const char *path, void *start, size_t length);
void system_list_directory(const char *path, void (*visit)(const char *name));
long system_read_link(const char *path, char *text, size_t room);
long system_directory(char *text, size_t room);
// Makes a locked, sparse file of mode 0600 and maps its first `length` bytes. Keeps no descriptor:
// the mapping holds the lock until the process dies or calls exec, except on overlayfs.
long system_map_new_file(const char *path, size_t size, void *address, size_t length);
long system_rename(const char *from, const char *to);
long system_unlink(const char *path);
// Writes to standard error, and survives a closed pipe or a file-size limit.
void system_say(const char *text, size_t length);
