// mmap and its kin. An allocator calls them while it starts, so they never start the library, and
// go straight to the kernel until something else has.
#include "../../base/system.h"
#include "../../core/mappings.h"
#include "next.h"
#include "start.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

static bool is_started(void) { return LOAD(&start_is_done, ACQUIRE); } // pairs with start_now

static word from_kernel(long number, const word arguments[static 6]) {
    long result = system_call(number, (const long *)arguments);
    if (result < 0)
        errno = (int)-result;
    return (word)(result < 0 ? -1 : result);
}

// What the allocator maps is counted as malloc hands it out.
static void record(word address, size_t length, const void *caller) {
    const struct link_map *allocator = next_allocator.object;
    // Linkers put an object's code before its dynamic section.
    bool is_allocator = (uintptr_t)caller >= allocator->l_addr && caller < (void *)allocator->l_ld;
    mappings_add((void *)address, length, !is_allocator);
}

#define DEFINE_MAPPING(name) \
    ENTRY(word, name, word hint, word length, int access, int flags, int file, word offset) { \
        if (!is_started()) \
            return from_kernel(SYS_mmap, (word[6]){hint, length, access, flags, file, offset}); \
        word address = FORWARD(NEXT_##name)(hint, length, access, flags, file, offset); \
        if (address != (word)MAP_FAILED) \
            record(address, length, __builtin_return_address(0)); \
        return address; \
    }

DEFINE_MAPPING(mmap)
DEFINE_MAPPING(mmap64)

ENTRY(int, munmap, word address, word length) {
    if (!is_started())
        return (int)from_kernel(SYS_munmap, (word[6]){address, length});
    // Before the call: we may map memory, which must not land where the host is about to map again.
    mappings_remove((void *)address, length, mappings_last_serial());
    return (int)FORWARD(NEXT_munmap)(address, length, 0, 0, 0, 0);
}

ENTRY(word, mremap, word old, word old_length, word length, int flags, word target) {
    target = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? target : 0; // else it was never passed
    if (!is_started())
        return from_kernel(SYS_mremap, (word[6]){old, old_length, length, flags, target});
    uint64_t last_serial = mappings_last_serial();
    word address = (word)NEXT(mremap)((void *)old, old_length, length, flags, (void *)target);
    if (address != (word)MAP_FAILED) {
        if (!(flags & MREMAP_DONTUNMAP))
            mappings_remove((void *)old, old_length, last_serial);
        record(address, length, __builtin_return_address(0));
    }
    return address;
}
