// Reads return addresses in libc, as offsets, and compares what their epilogues say with its
// tables.
#include "../../libpoireau/base/libc.h"
#include "../../libpoireau/stacks/epilogue.h"
#include "../../libpoireau/stacks/objects.h"

#include <stdio.h>

int main(void) {
    struct module module;
    if (!libc_start() || !objects_describe(libc.object, &module))
        return 1;
    for (uintptr_t offset; scanf("%lx", &offset) == 1;) {
        uintptr_t address = module.load_address + offset;
        const ElfW(Phdr) *code = objects_segment_in(&module, address);
        uintptr_t start = module.load_address + code->p_vaddr;
        struct rule truth = cfi_rule(module.frame_index, address - 1);
        struct rule read = epilogue_rule(address, start, start + code->p_filesz);
        if (truth.kind == RULE_UNUSUAL || truth.kind == RULE_LAST)
            continue;
        // A function with a frame pointer and a fixed frame can be described from either register.
        bool is_same = (read.kind != truth.kind || read.cfa_offset == truth.cfa_offset) &&
                       (read.kind == truth.kind || read.kind == RULE_FROM_STACK_POINTER) &&
                       read.frame_pointer_depth == truth.frame_pointer_depth;
        printf("%lx %s\n", offset,
               read.kind == RULE_LAST ? "unknown"
               : is_same              ? "right"
                                      : "wrong");
    }
}
