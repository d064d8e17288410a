#include "redirect.h"

#include "../../base/libc.h"
#include "../../base/symbols.h"
#include "../../base/system.h"
#include "../preload/next.h"

#include <sys/mman.h>

// How much of an object's .bss is searched. Beyond that it is usually a program's own arena.
#define MOST_ZEROED_SEARCHED (4 * MIB)

struct route {
    uintptr_t from, to;
    struct definition definition;
    enum next_index index;
};

static struct {
    struct route routes[NEXT_COUNT];
    size_t count;
    uintptr_t lowest, highest;
    bool has_failed;
} plan = {.lowest = UINTPTR_MAX};

// Other objects' operator new, strdup and the like call the allocator, and are seen there.
static bool is_wanted(enum next_index index, bool is_allocators) {
#define AS_CASE(name, ...) case NEXT_##name:
    switch (index) {
        MAPPING_FUNCTIONS(AS_CASE)
    case NEXT_prctl:
        return true;
        COPY_FUNCTIONS(AS_CASE)
        return is_allocators && !next_allocator.strdup_calls_malloc;
        C_FUNCTIONS(AS_CASE)
        NEW_FUNCTIONS(AS_CASE)
        FREE_FUNCTIONS(AS_CASE)
        RESIZE_FUNCTIONS(AS_CASE)
        return is_allocators && index != NEXT_malloc_usable_size;
    default:
        return false;
    }
}

void redirect_choose(void) {
    const struct link_map *first = symbols_first_object();
    const struct link_map *allocator = symbols_from(first, "malloc").object;
    for (size_t i = 0; i < NEXT_COUNT; i++) {
        struct definition found = symbols_from(first, next_names[i]);
        uintptr_t from = (uintptr_t)found.address;
        uintptr_t to = (uintptr_t)symbols_in(symbols_own_object(), next_names[i]);
        // The program calls its own definitions directly.
        if (!from || !to || found.object == first || !is_wanted(i, found.object == allocator))
            continue;
        plan.routes[plan.count++] = (struct route){from, to, found, i};
        plan.lowest = smaller(plan.lowest, from);
        plan.highest = larger(plan.highest, from);
    }
}

// `access` is what the page allows if it cannot be written to, or 0 to leave such a page alone.
static bool replace_word(uintptr_t address, uintptr_t from, uintptr_t to, int access) {
    void *page = (void *)round_down(address, page_size);
    bool is_protected = !system_can_write((void *)address);
    if (is_protected && (!access || system_protect(page, page_size, access | PROT_WRITE) < 0))
        return false;
    CAS((_Atomic uintptr_t *)address, &from, to, RELEASE); // for whoever calls through it
    if (is_protected)
        system_protect(page, page_size, access);
    return true;
}

static const ElfW(Phdr) *
    segment_at(const struct dl_phdr_info *object, ElfW(Word) type, uintptr_t address) {
    for (const ElfW(Phdr) *each = object->dlpi_phdr; each < object->dlpi_phdr + object->dlpi_phnum;
         each++)
        if (each->p_type == type && address - object->dlpi_addr - each->p_vaddr < each->p_memsz)
            return each;
    return NULL;
}

// The loader then gives our hook to lazy slots, to dlsym, and to the objects that it loads later.
static int repoint_symbol(struct dl_phdr_info *object, size_t size, void *argument) {
    const struct route *route = argument;
    const ElfW(Sym) *symbol = symbols_entry(route->definition.object, next_names[route->index]);
    const ElfW(Phdr) *segment = segment_at(object, PT_LOAD, (uintptr_t)symbol);
    if (!segment)
        return false;
    int access = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    plan.has_failed |= ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
                       !replace_word((uintptr_t)&symbol->st_value, symbol->st_value,
                                     route->to - object->dlpi_addr, access);
    return true;
}

// Of several names for one function, the first in exports.h is the plainest.
static uintptr_t destination(uintptr_t function) {
    for (size_t i = 0; i < plan.count; i++)
        if (plan.routes[i].from == function)
            return plan.routes[i].to;
    return 0;
}

static void redirect_range(const struct dl_phdr_info *object, uintptr_t start, uintptr_t end) {
    for (uintptr_t at = start; at + sizeof at <= end; at += sizeof at) {
        if ((at == start || at % page_size == 0) && !system_can_read(at))
            return;
        uintptr_t value = LOAD((_Atomic uintptr_t *)at, RELAXED);
        uintptr_t to = value >= plan.lowest && value <= plan.highest ? destination(value) : 0;
        if (to)
            replace_word(at, value, to, segment_at(object, PT_GNU_RELRO, at) ? PROT_READ : 0);
    }
}

// Going by value, and not by relocations, also finds a pointer that was copied to a variable.
static int redirect_object(struct dl_phdr_info *object, size_t size, void *loader) {
    if (segment_at(object, PT_LOAD, (uintptr_t)&plan) ||
        segment_at(object, PT_LOAD, (uintptr_t)loader))
        return false;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        size_t length = smaller(segment->p_memsz, segment->p_filesz + MOST_ZEROED_SEARCHED);
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W))
            redirect_range(object, round_up(start, sizeof start), start + length);
    }
    return false;
}

bool redirect_calls(void) {
    __typeof__(&dl_iterate_phdr) for_each_object = symbols_in(libc.object, "dl_iterate_phdr");
    for (size_t i = 0; i < plan.count; i++)
        if (plan.routes[i].index == NEXT_free)
            for_each_object(repoint_symbol, &plan.routes[i]);
    if (plan.has_failed)
        return false;
    for (size_t i = 0; i < plan.count; i++)
        for_each_object(repoint_symbol, &plan.routes[i]);
    for_each_object(redirect_object, symbols_from(libc.object, "_rtld_global").address);
    return true;
}
