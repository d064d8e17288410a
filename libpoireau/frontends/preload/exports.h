// Every function that the library exports, by kind. Each list is expanded once into the table of
// next definitions (next.h) and once into entry points.
#pragma once

// clang-format off

// entry_c.c
#define C_FUNCTIONS(X) \
    X(malloc) X(calloc) X(realloc) X(free) X(malloc_usable_size) \
    X(posix_memalign) X(aligned_alloc) X(memalign) X(valloc) X(pvalloc)

// entry_cxx.c: X(name, whether the second argument is an alignment)
#define NEW_FUNCTIONS(X) \
    X(_Znwm, false) X(_ZnwmRKSt9nothrow_t, false) \
    X(_Znam, false) X(_ZnamRKSt9nothrow_t, false) \
    X(_ZnwmSt11align_val_t, true) X(_ZnwmSt11align_val_tRKSt9nothrow_t, true) \
    X(_ZnamSt11align_val_t, true) X(_ZnamSt11align_val_tRKSt9nothrow_t, true)

// entry_copies.c: libc's call malloc, but an allocator's own may not.
#define COPY_FUNCTIONS(X) X(strdup) X(strndup)

// entry_extensions.c: these free their first argument.
#define FREE_FUNCTIONS(X) \
    X(free_sized) X(free_aligned_sized) \
    X(cfree) X(vfree) X(__libc_free) X(__libc_cfree) \
    X(_ZdlPv) X(_ZdlPvm) X(_ZdlPvRKSt9nothrow_t) \
    X(_ZdaPv) X(_ZdaPvm) X(_ZdaPvRKSt9nothrow_t) \
    X(_ZdlPvSt11align_val_t) X(_ZdlPvmSt11align_val_t) X(_ZdlPvSt11align_val_tRKSt9nothrow_t) \
    X(_ZdaPvSt11align_val_t) X(_ZdaPvmSt11align_val_t) X(_ZdaPvSt11align_val_tRKSt9nothrow_t) \
    X(dallocx) X(sdallocx) \
    X(tc_free) X(tc_cfree) X(tc_free_sized) X(tc_free_aligned_sized) \
    X(tc_delete) X(tc_delete_sized) X(tc_delete_nothrow) \
    X(tc_delete_aligned) X(tc_delete_sized_aligned) X(tc_delete_aligned_nothrow) \
    X(tc_deletearray) X(tc_deletearray_sized) X(tc_deletearray_nothrow) \
    X(tc_deletearray_aligned) X(tc_deletearray_sized_aligned) X(tc_deletearray_aligned_nothrow) \
    X(mi_free) X(mi_cfree) X(mi_free_size) X(mi_free_aligned) X(mi_free_size_aligned) \
    X(mi_free_small) X(mi_ufree)

// These return the usable size of their first argument. xallocx may refuse to resize, and does.
#define SIZE_FUNCTIONS(X) \
    X(malloc_size) X(sallocx) X(xallocx) X(tc_malloc_size) X(MallocExtension_GetAllocatedSize) \
    X(mi_usable_size) X(mi_malloc_size) X(mi_malloc_usable_size)

// These return their first argument if it can hold as many bytes as the second says.
#define EXPAND_FUNCTIONS(X) X(mi_expand) X(mi__expand)

// X(name, which argument is the block, when a null result means that the block was freed)
#define RESIZE_FUNCTIONS(X) \
    X(__libc_realloc, 0, IF_ZERO) X(tc_realloc, 0, IF_ZERO) X(reallocf, 0, ALWAYS) \
    X(rallocx, 0, NEVER) \
    X(mi_realloc, 0, NEVER) X(mi_reallocn, 0, NEVER) X(mi_reallocf, 0, ALWAYS) \
    X(mi_reallocarray, 0, NEVER) X(mi_new_realloc, 0, NEVER) X(mi_new_reallocn, 0, NEVER) \
    X(mi_rezalloc, 0, NEVER) X(mi_recalloc, 0, NEVER) X(mi_urealloc, 0, NEVER) \
    X(mi_realloc_aligned, 0, NEVER) X(mi_realloc_aligned_at, 0, NEVER) \
    X(mi_rezalloc_aligned, 0, NEVER) X(mi_rezalloc_aligned_at, 0, NEVER) \
    X(mi_recalloc_aligned, 0, NEVER) X(mi_recalloc_aligned_at, 0, NEVER) \
    X(mi_aligned_recalloc, 0, NEVER) X(mi_aligned_offset_recalloc, 0, NEVER) \
    X(mi_heap_realloc, 1, NEVER) X(mi_heap_reallocn, 1, NEVER) X(mi_heap_reallocf, 1, ALWAYS) \
    X(mi_heap_rezalloc, 1, NEVER) X(mi_heap_recalloc, 1, NEVER) \
    X(mi_heap_realloc_aligned, 1, NEVER) X(mi_heap_realloc_aligned_at, 1, NEVER) \
    X(mi_heap_rezalloc_aligned, 1, NEVER) X(mi_heap_rezalloc_aligned_at, 1, NEVER) \
    X(mi_heap_recalloc_aligned, 1, NEVER) X(mi_heap_recalloc_aligned_at, 1, NEVER)

// entry_observed.c: X(name, the function that sees the arguments first)
#define OBSERVED_FUNCTIONS(X) \
    X(dlopen, before_dlopen) X(dlsym, before_dlsym) X(dlvsym, before_dlsym) \
    X(prctl, before_prctl) X(mlockall, before_mlockall) \
    X(setrlimit, before_setrlimit) X(setrlimit64, before_setrlimit) \
    X(prlimit, before_prlimit) X(prlimit64, before_prlimit) \
    X(vfork, before_vfork) X(_exit, before_exit) X(_Exit, before_exit) X(quick_exit, before_exit) \
    X(exit, before_exit_handlers)

// entry_exec.c: these return only if they fail, or in a new child.
#define REPLACING_FUNCTIONS(X) \
    X(execve) X(execv) X(execvp) X(execvpe) X(fexecve) X(execveat) X(daemon)

// entry_signals.c: these take a signal and a handler, and return the old handler.
#define SIGNAL_FUNCTIONS(X) X(signal) X(bsd_signal) X(sysv_signal) X(__sysv_signal) X(sigset)

// entry_mappings.c
#define MAPPING_FUNCTIONS(X) X(mmap) X(mmap64) X(munmap) X(mremap)

// entry_threads.c
#define JOINING_FUNCTIONS(X) \
    X(pthread_join) X(pthread_tryjoin_np) X(pthread_timedjoin_np) X(pthread_clockjoin_np)
#define THREAD_FUNCTIONS(X) X(pthread_create) X(pthread_detach) JOINING_FUNCTIONS(X)

#define ALL_FUNCTIONS(X) \
    C_FUNCTIONS(X) NEW_FUNCTIONS(X) FREE_FUNCTIONS(X) SIZE_FUNCTIONS(X) EXPAND_FUNCTIONS(X) \
    RESIZE_FUNCTIONS(X) COPY_FUNCTIONS(X) OBSERVED_FUNCTIONS(X) REPLACING_FUNCTIONS(X) \
    SIGNAL_FUNCTIONS(X) X(sigaction) MAPPING_FUNCTIONS(X) THREAD_FUNCTIONS(X)

// Defines an exported function under `name`, whatever libc's headers declare by that name.
#define ENTRY(type, name, ...) \
    EXPORT type entry_##name(__VA_ARGS__) __asm__(#name); \
    type entry_##name(__VA_ARGS__)

// clang-format on
