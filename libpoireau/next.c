#include "next.h"

#include "system.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define AS_NAME(name, ...) #name,
static const char *const names[NEXT_COUNT] = {ALL_FUNCTIONS(AS_NAME)};

void *next_functions[NEXT_COUNT];
struct next_allocator next_allocator;

static bool missing[NEXT_COUNT];
static atomic_bool resolved;
// Volatile, because libc declares that dlsym never calls back into this file, and it does.
static THREAD_LOCAL volatile bool resolving;

extern HIDDEN const ElfW(Ehdr) __ehdr_start;

// Code that holds a weak reference to an extension calls it whenever it resolves, so each must
// work with no such allocator beneath. C23's sized frees are ours to provide on an older libc.
static void *unsupported(void) { return NULL; }

static void *plain_rallocx(void *old, size_t size, int flags) {
    const int log_alignment_bits = 0x3f;
    void *fresh = NULL;
    size_t alignment = larger((size_t)1 << (flags & log_alignment_bits), sizeof fresh);
    if (NEXT(posix_memalign)(&fresh, alignment, size) != 0)
        return NULL;
    size_t kept = smaller(size, NEXT(malloc_usable_size)(old));
    memcpy(fresh, old, kept);
    memset((char *)fresh + kept, 0, NEXT(malloc_usable_size)(fresh) - kept);
    NEXT(free)(old);
    return fresh;
}

static void *stand_in(enum next_index index) {
#define AS_CASE(name, ...) case NEXT_##name:
    switch (index) {
        FREE_FUNCTIONS(AS_CASE)
        return next_functions[NEXT_free];
        SIZE_FUNCTIONS(AS_CASE)
        return next_functions[NEXT_malloc_usable_size];
    case NEXT_tc_realloc:
    case NEXT_mi_realloc:
    case NEXT_reallocf:
        return next_functions[NEXT_realloc];
    case NEXT_rallocx:
        return (void *)plain_rallocx;
    default:
        return (void *)unsupported;
    }
}

// A failed lookup is slow, so one lookup answers for a whole allocator.
static bool is_ruled_out(const char *name, bool has_tcmalloc, bool has_mimalloc) {
    return (!has_tcmalloc && strncmp(name, "tc_", 3) == 0) ||
           (!has_mimalloc && strncmp(name, "mi_", 3) == 0);
}

static void look_up(size_t first, size_t end, bool has_tcmalloc, bool has_mimalloc) {
    for (size_t i = first; i < end; i++) {
        bool ruled_out = is_ruled_out(names[i], has_tcmalloc, has_mimalloc);
        void *found = ruled_out ? NULL : dlsym(RTLD_NEXT, names[i]);
        missing[i] = !found;
        next_functions[i] = found ? found : stand_in(i);
    }
}

bool next_resolve(void) {
    if (atomic_load_explicit(&resolved, memory_order_acquire))
        return true;
    if (resolving)
        return next_functions[NEXT_pvalloc] != NULL;
    int saved = errno;
    resolving = true;
    look_up(0, NEXT_pvalloc + 1, false, false);
    look_up(NEXT_pvalloc + 1, NEXT_COUNT, dlsym(RTLD_NEXT, "tc_free"), dlsym(RTLD_NEXT, "mi_free"));
    dlerror();
    resolving = false;
    errno = saved;
    atomic_store_explicit(&resolved, true, memory_order_release);
    return true;
}

bool next_is_resolving(void) { return resolving; }

struct pair {
    uintptr_t first, second;
};

static int holds_both(struct dl_phdr_info *object, size_t size, void *data) {
    const struct pair *pair = data;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && pair->first - start < segment->p_memsz)
            return pair->second - start < segment->p_memsz;
    }
    return false;
}

static bool is_beside_malloc(void *function) {
    struct pair pair = {(uintptr_t)next_functions[NEXT_malloc], (uintptr_t)function};
    return function && dl_iterate_phdr(holds_both, &pair);
}

static uintptr_t own_dynamic_entry(ElfW(Sxword) tag) {
    uintptr_t base = (uintptr_t)&__ehdr_start;
    const ElfW(Dyn) *entry = _DYNAMIC;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    // The loader has relocated these on most architectures.
    return entry->d_un.d_ptr < base ? base + entry->d_un.d_ptr : entry->d_un.d_ptr;
}

// A plug-in loaded later may bring libstdc++, its own operator new or a private jemalloc, and we
// would outrank them with nothing to forward to. The loader passes over a symbol whose value is
// zero, so clearing ours lets the plug-in bind as it would without us.
static void withdraw_unbacked_exports(void) {
    ElfW(Sym) *symbols = (ElfW(Sym) *)own_dynamic_entry(DT_SYMTAB);
    const char *strings = (const char *)own_dynamic_entry(DT_STRTAB);
    const Elf32_Word *hash = (const Elf32_Word *)own_dynamic_entry(DT_HASH);
    size_t count = hash[1];
    char *page = (char *)round_down((uintptr_t)symbols, page_size);
    size_t length = (size_t)((char *)&symbols[count] - page);
    if (system_protect(page, length, PROT_READ | PROT_WRITE) < 0)
        return;
    for (size_t i = 0; i < NEXT_COUNT; i++) {
        if (!missing[i] || i == NEXT_free_sized || i == NEXT_free_aligned_sized)
            continue;
        for (ElfW(Sym) *symbol = symbols; symbol < &symbols[count]; symbol++)
            if (symbol->st_value && strcmp(strings + symbol->st_name, names[i]) == 0) {
                symbol->st_value = 0;
                break;
            }
    }
    system_protect(page, length, PROT_READ);
}

void next_start(void) {
    // jemalloc, tcmalloc and mimalloc each say how they round a request.
    const char *rounders[] = {"nallocx", "tc_nallocx", "mi_good_size"};
    for (size_t i = 0; i < COUNT(rounders) && !next_allocator.good_size; i++) {
        void *rounder = dlsym(RTLD_NEXT, rounders[i]);
        if (is_beside_malloc(rounder))
            next_allocator.good_size = (size_t(*)(size_t, int))rounder;
    }
    dlerror();
    next_allocator.measures_blocks = is_beside_malloc(next_functions[NEXT_malloc_usable_size]);
    next_allocator.replaces_new =
        next_allocator.good_size && is_beside_malloc(next_functions[NEXT__Znwm]);
    next_allocator.leaves_new = !next_allocator.replaces_new;
    withdraw_unbacked_exports();
}

size_t next_usable_size(size_t size) {
    size_t good = next_allocator.good_size ? next_allocator.good_size(size, 0) : round_up(size, 16);
    return larger(size, good);
}
