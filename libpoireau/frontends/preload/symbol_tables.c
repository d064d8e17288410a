#include "symbol_tables.h"

#include "../../base/libc.h"
#include "../../base/symbols.h"
#include "../../base/system.h"
#include "../../stacks/objects.h"
#include "next.h"

#include <sys/mman.h>

void withdraw_unbacked_exports(void) {
    const struct link_map *self = symbols_own_object();
    // The linker puts the strings after the symbols, and no code in their pages.
    uintptr_t start = round_down((uintptr_t)symbols_dynamic_address(self, DT_SYMTAB), page_size);
    size_t length = (uintptr_t)symbols_dynamic_address(self, DT_STRTAB) - start;
    if (system_protect((void *)start, length, PROT_READ | PROT_WRITE) < 0)
        return;
    for (size_t i = 0; i < NEXT_COUNT; i++) {
        // C23's sized frees are ours to provide on an older libc.
        if (!next_is_missing[i] || i == NEXT_free_sized || i == NEXT_free_aligned_sized)
            continue;
        ElfW(Sym) *symbol = (ElfW(Sym) *)symbols_entry(self, next_names[i]);
        if (symbol)
            symbol->st_value = 0;
    }
    system_protect((void *)start, length, PROT_READ);
}

// The export that forwards to this very function, or NULL. One that forwards to a wrapper would not
// do: the wrapper may look the function up in order to call it.
static void *hook_for(const void *function, enum next_index index) {
    if (function != next_functions[index])
        index = index == NEXT_free      ? NEXT___libc_free
                : index == NEXT_realloc ? NEXT___libc_realloc
                                        : index;
    return function == next_functions[index] ? symbols_in(symbols_own_object(), next_names[index])
                                             : NULL;
}

bool repoint_allocator_symbols(const struct link_map *allocator) {
#define AS_ITEM(name, ...) NEXT_##name,
    static const uint16_t taking_a_block[] = {NEXT_free, NEXT_realloc, NEXT_malloc_usable_size,
                                              FREE_FUNCTIONS(AS_ITEM) SIZE_FUNCTIONS(AS_ITEM)
                                                  EXPAND_FUNCTIONS(AS_ITEM)
                                                      RESIZE_FUNCTIONS(AS_ITEM)};
    uintptr_t start = (uintptr_t)symbols_dynamic_address(allocator, DT_SYMTAB);
    const ElfW(Phdr) *segment = objects_segment_at(allocator, start);
    if (!segment)
        return false;
    // The whole segment is changed, so that it stays one mapping. Of code, as little as possible.
    uintptr_t end = allocator->l_addr + segment->p_vaddr + segment->p_memsz;
    uintptr_t strings = (uintptr_t)symbols_dynamic_address(allocator, DT_STRTAB);
    int access = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0);
    if (segment->p_flags & PF_X) {
        access |= PROT_EXEC;
        end = strings > start ? smaller(strings, end) : end;
    } else {
        start = allocator->l_addr + segment->p_vaddr;
    }
    start = round_down(start, page_size);
    if (system_protect((void *)start, end - start, access | PROT_WRITE) < 0)
        return false;
    bool is_complete = true;
    for (size_t i = 0; i < COUNT(taking_a_block); i++) {
        enum next_index index = taking_a_block[i];
        ElfW(Sym) *symbol = next_is_missing[index]
                                ? NULL
                                : (ElfW(Sym) *)symbols_entry(allocator, next_names[index]);
        if (!symbol)
            continue;
        void *hook = hook_for((void *)(allocator->l_addr + symbol->st_value), index);
        if (hook)
            symbol->st_value = (uintptr_t)hook - allocator->l_addr;
        else if (index == NEXT_free || index == NEXT_realloc)
            is_complete = false;
    }
    system_protect((void *)start, end - start, access);
    return is_complete;
}
