#include "guard.h"

#include "../base/libc.h"
#include "../base/system.h"
#include "../sampling/sampler.h"
#include "guard_slots.h"
#include "heap.h"
#include "window.h"

#include <string.h>
#include <sys/mman.h>

#ifndef MADV_GUARD_INSTALL // Linux 6.13
#define MADV_GUARD_INSTALL 102
#endif

#define QUARANTINE_ADDRESS_SPACE (64 * GIB)

enum {
    QUARANTINE_BLOCKS = 2048,
    // Each block that mprotect guards can add four mappings, and the usual limit is 65,530.
    MOST_MAPPED_GUARDS = 4096,
    SLACK_PATTERN = 0xa7,
    START_ONE_IN = 4, // how often a block touches the guard before it, not the one after
};

static _Atomic size_t mapped_guards;
static atomic_bool kernel_lacks_guards;

// A block belongs to whoever takes its index out of the ring. The counts are hints.
static struct {
    _Atomic uint32_t ring[QUARANTINE_BLOCKS];
    _Atomic size_t newest, oldest, bytes;
} quarantine;

// The accessible pages of a guarded slot.
static char *first_page(const struct block *block) {
    return (char *)round_down((uintptr_t)block->sample.address, page_size);
}

static char *pages_end(const struct block *block) {
    return (char *)round_up((uintptr_t)block->sample.address + block->sample.size, page_size);
}

// The slot up to the end of the second guard page.
static size_t guarded_length(const struct block *block) {
    return (size_t)(pages_end(block) - block->slot.start) + page_size;
}

// An emulator accepts any advice, and ignores it.
static bool guard_works(const char *guard) {
    static atomic_bool is_proven;
    if (!LOAD(&is_proven, RELAXED) && system_can_read((uintptr_t)guard))
        return false;
    STORE(&is_proven, true, RELAXED);
    return true;
}

// The kernel's guards add no mapping, but do fill page tables, which is too much for a huge block.
static bool make_inaccessible(struct block *block, char *start, size_t length) {
    if (!block->guard.is_mapping) {
        if (!LOAD(&kernel_lacks_guards, RELAXED) && !guard_slots_is_huge(block->slot.capacity)) {
            if (system_advise(start, length, MADV_GUARD_INSTALL) == 0 && guard_works(start))
                return true;
            STORE(&kernel_lacks_guards, true, RELAXED);
        }
        if (ADD(&mapped_guards, 1, RELAXED) >= MOST_MAPPED_GUARDS) {
            SUBTRACT(&mapped_guards, 1, RELAXED);
            return false;
        }
        block->guard.is_mapping = true;
    }
    return system_map_over(start, length, PROT_NONE) == 0;
}

// The slot is mapped afresh, which removes guards of both kinds.
static void unguard(struct block *block) {
    STORE(&block->guard.state, UNGUARDED, RELAXED);
    if (block->guard.is_mapping)
        SUBTRACT(&mapped_guards, 1, RELAXED);
    block->guard.is_mapping = false;
    guard_slots_release(block, guarded_length(block));
}

struct block *guard_allocate(size_t size, size_t alignment) {
    alignment = larger(alignment, HEAP_ALIGNMENT);
    if (size > window.length || alignment > window.length ||
        (LOAD(&kernel_lacks_guards, RELAXED) &&
         LOAD(&mapped_guards, RELAXED) >= MOST_MAPPED_GUARDS))
        return NULL;
    size_t lead = larger(alignment, page_size);
    size_t length = round_up(size, page_size);
    size_t whole = lead + length + page_size;
    struct block *block = guard_slots_take(whole);
    if (!block)
        return NULL;
    char *start = (char *)round_up((uintptr_t)block->slot.start + page_size, lead);
    size_t spare = (size_t)(block->slot.start + lead - start); // that the alignment did not need
    if (spare && guard_slots_is_huge(whole))
        system_unmap(start + length + page_size, spare);
    bool at_start = (sampler_random() >> 32) % START_ONE_IN == 0;
    size_t before = at_start ? 0 : round_down(length - size, alignment);
    block->sample.address = start + before;
    block->sample.size = size;
    if (!make_inaccessible(block, start - page_size, page_size) ||
        !make_inaccessible(block, start + length, page_size)) {
        unguard(block);
        return NULL;
    }
    memset(start, SLACK_PATTERN, before);
    memset(start + before + size, SLACK_PATTERN, length - before - size);
    block->freed = (struct moment){0};
    STORE(&block->guard.state, GUARDED, RELEASE);
    return block;
}

static void replace_in_ring(size_t position, uint32_t index) {
    // Pairs with itself, in the thread that put the old block there.
    struct block *old =
        block_at(EXCHANGE(&quarantine.ring[position % QUARANTINE_BLOCKS], index, ACQUIRE_RELEASE));
    if (old) {
        block_change(old, BLOCK_SHELVED, BLOCK_HELD);
        SUBTRACT(&quarantine.bytes, old->slot.capacity, RELAXED);
        unguard(old);
    }
}

void guard_quarantine(struct block *block) {
    STORE(&block->guard.state, QUARANTINED, RELEASE);
    // Either way of closing pages also discards them, so quarantine holds no memory.
    if (!make_inaccessible(block, first_page(block),
                           (size_t)(pages_end(block) - first_page(block)))) {
        unguard(block);
        return;
    }
    block_change(block, BLOCK_HELD, BLOCK_SHELVED);
    ADD(&quarantine.bytes, block->slot.capacity, RELAXED);
    size_t position = ADD(&quarantine.newest, 1, RELAXED);
    replace_in_ring(position, block->link.index);
    size_t first = larger(LOAD(&quarantine.oldest, RELAXED),
                          position - smaller(position, QUARANTINE_BLOCKS - 1));
    for (; first < position && LOAD(&quarantine.bytes, RELAXED) > QUARANTINE_ADDRESS_SPACE; first++)
        replace_in_ring(first, 0);
    STORE(&quarantine.oldest, first, RELAXED);
}

struct damage guard_check_slack(const struct block *block) {
    const char *start = block->sample.address;
    for (const char *at = start + block->sample.size; at < pages_end(block); at++)
        if ((uint8_t)*at != SLACK_PATTERN)
            return (struct damage){FAULT_OVERFLOW, at, block};
    for (const char *at = start; at > first_page(block); at--)
        if ((uint8_t)at[-1] != SLACK_PATTERN)
            return (struct damage){FAULT_UNDERFLOW, at - 1, block};
    return (struct damage){FAULT_NONE};
}

// It reads records that are not its own, which is why it runs only once the host has gone wrong.
static const struct block *owner_of(const void *address) {
    if ((uintptr_t)address - window.start >= window.length)
        return NULL;
    const struct block *block = NULL;
    for (uint32_t index = 1; (block = block_at(index)); index++)
        // Pairs with the stores in guard_allocate and guard_quarantine.
        if (LOAD(&block->guard.state, ACQUIRE) != UNGUARDED &&
            (uintptr_t)address - (uintptr_t)block->slot.start < guarded_length(block))
            break;
    return block;
}

struct damage guard_check_stray(const void *pointer) {
    const struct block *block = owner_of(pointer);
    if (!block)
        return (struct damage){FAULT_NONE};
    bool is_start = pointer == block->sample.address;
    return (struct damage){is_start ? FAULT_DOUBLE_FREE : FAULT_INVALID_FREE, pointer, block};
}

struct damage guard_check_access(const void *address) {
    struct damage damage = {FAULT_NONE, address, owner_of(address)};
    if (!damage.block)
        return damage;
    const struct sample *sample = &damage.block->sample;
    if (LOAD(&damage.block->guard.state, RELAXED) == QUARANTINED)
        damage.kind = FAULT_USE_AFTER_FREE;
    else if (damage.address < sample->address)
        damage.kind = FAULT_UNDERFLOW;
    else if (damage.address >= sample->address + sample->size) // else the host's own mprotect
        damage.kind = FAULT_OVERFLOW;
    return damage;
}
