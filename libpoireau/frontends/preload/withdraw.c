#include "withdraw.h"

#include "../../base/libc.h"
#include "../../base/symbols.h"
#include "../../base/system.h"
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
