#include "guard.h"

#include "fault.h"
#include "heap.h"
#include "sampler.h"
#include "settings.h"
#include "system.h"
#include "window.h"

#include <stdlib.h>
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

static _Atomic uint32_t quarantine[QUARANTINE_BLOCKS];
static _Atomic size_t newest, oldest, quarantined_bytes;

// The accessible pages of a guarded slot.
static char *first_page(const struct block *block) {
    return (char *)round_down((uintptr_t)block->sample.address, page_size);
}

static char *pages_end(const struct block *block) {
    return (char *)round_up((uintptr_t)block->sample.address + block->usable, page_size);
}

// The kernel's guards add no mapping, but do fill page tables, which is too much for a huge block.
static bool forbid(struct block *block, char *start, size_t length) {
    if (!block->guard_is_mapping) {
        if (!kernel_lacks_guards && !heap_is_huge(block)) {
            if (system_advise(start, length, MADV_GUARD_INSTALL) == 0)
                return true;
            kernel_lacks_guards = true;
        }
        if (++mapped_guards > MOST_MAPPED_GUARDS) {
            mapped_guards--;
            return false;
        }
        block->guard_is_mapping = true;
    }
    return system_map_over(start, length, PROT_NONE) == 0;
}

// The heap maps the slot afresh, which removes guards of both kinds.
static void unguard(struct block *block) {
    block->guard = UNGUARDED;
    if (block->guard_is_mapping)
        mapped_guards--;
    block->guard_is_mapping = false;
    heap_release(block);
}

struct block *guard_allocate(size_t size, size_t alignment) {
    alignment = larger(alignment, HEAP_ALIGNMENT);
    if (size > window.length || alignment > window.length ||
        (kernel_lacks_guards && mapped_guards >= MOST_MAPPED_GUARDS))
        return NULL;
    size_t lead = larger(alignment, page_size);
    size_t length = round_up(size, page_size);
    int error = 0;
    struct heap_request request = {lead + length + page_size, .alignment = lead, .zeroed = true};
    struct block *block = heap_allocate(request, &error);
    if (!block)
        return NULL;
    char *start = block->sample.address + lead;
    if (!forbid(block, start - page_size, page_size) || !forbid(block, start + length, page_size)) {
        unguard(block);
        return NULL;
    }
    bool at_start = (sampler_random() >> 32) % START_ONE_IN == 0;
    size_t before = at_start ? 0 : round_down(length - size, alignment);
    memset(start, SLACK_PATTERN, before);
    memset(start + before + size, SLACK_PATTERN, length - before - size);
    block->sample.address = start + before;
    block->sample.size = block->usable = size;
    block->freed = (struct moment){0};
    block->guard = GUARDED;
    return block;
}

static void evict(uint32_t index) {
    struct block *block = block_at(index);
    if (block) {
        quarantined_bytes -= block->capacity;
        unguard(block);
    }
}

void guard_quarantine(struct block *block) {
    block->guard = QUARANTINED;
    // Either way of forbidding pages also discards them, so quarantine holds no memory.
    if (!forbid(block, first_page(block), (size_t)(pages_end(block) - first_page(block)))) {
        unguard(block);
        return;
    }
    quarantined_bytes += block->capacity;
    size_t position = newest++;
    evict(atomic_exchange(&quarantine[position % QUARANTINE_BLOCKS], block->index));
    size_t first = larger(oldest, position - smaller(position, QUARANTINE_BLOCKS - 1));
    for (; first < position && quarantined_bytes > QUARANTINE_ADDRESS_SPACE; first++)
        evict(atomic_exchange(&quarantine[first % QUARANTINE_BLOCKS], 0));
    oldest = first;
}

static _Noreturn void die(enum fault_kind kind, const void *address, const struct block *block) {
    fault_report(kind, address, block, 0);
    abort(); // as glibc does when it finds its heap damaged
}

void guard_check(const struct block *block) {
    if (block->guard != GUARDED)
        return;
    const unsigned char *start = (unsigned char *)block->sample.address;
    for (const unsigned char *at = start + block->usable; (char *)at < pages_end(block); at++)
        if (*at != SLACK_PATTERN)
            die(FAULT_OVERFLOW, at, block);
    for (const unsigned char *at = start; (char *)at > first_page(block); at--)
        if (at[-1] != SLACK_PATTERN)
            die(FAULT_UNDERFLOW, at - 1, block);
}

struct block *guard_owner(const void *address) {
    if (!settings.guard || (uintptr_t)address - window.start >= window.length)
        return NULL;
    struct block *block = NULL;
    for (uint32_t index = 1; (block = block_at(index)); index++)
        if (block->guard && (uintptr_t)address - (uintptr_t)block->slot < block->mapped)
            break;
    return block;
}

void guard_check_stray(const void *pointer) {
    const struct block *block = guard_owner(pointer);
    if (block)
        die(pointer == block->sample.address ? FAULT_DOUBLE_FREE : FAULT_INVALID_FREE, pointer,
            block);
}
