// What our private copy of libgcc's unwinder calls in place of libc and the loader (see make.sh).
#include "../base/libc.h"
#include "cfi.h"
#include "modules.h"

// When libgcc finds no entry for an address it reads the code there, to look for a signal
// trampoline, and can fault. So it always gets an entry: this one says that the walk is over.
static const struct {
    uint32_t cie_length, cie_id;
    uint8_t cie[16];
    uint32_t length, distance_to_cie;
    uint64_t function, function_length;
} last_frame = {
    .cie_length = 20,
    // version 1, no augmentation, units 1 and -8; the CFA is the stack pointer; no return address
    .cie = {1, 0, 1, 0x78, CFI_RETURN_ADDRESS, 0x0c, CFI_STACK_POINTER, 0, 0x07,
            CFI_RETURN_ADDRESS},
    .length = 20,
    .distance_to_cie = 28,
};

struct libgcc_bases {
    void *text, *data, *function;
};

// The linker sends libgcc's lookups here (--wrap), which also keeps its lock out of the library.
const void *__wrap__Unwind_Find_FDE(void *address, struct libgcc_bases *bases);
const void *__wrap__Unwind_Find_FDE(void *address, struct libgcc_bases *bases) {
    struct module scratch;
    const struct module *module = modules_find((uintptr_t)address, &scratch);
    struct fde_place entry = cfi_find(module ? module->frame_index : NULL, (uintptr_t)address);
    *bases = (struct libgcc_bases){.function = entry.fde ? (void *)entry.function : address};
    return entry.fde ? entry.fde : &last_frame.length;
}

// libgcc fills in its table of registers' sizes through this. Every thread writes the same bytes.
int __wrap_pthread_once(_Atomic int *is_done, void (*fill_table)(void));
int __wrap_pthread_once(_Atomic int *is_done, void (*fill_table)(void)) {
    if (!LOAD(is_done, ACQUIRE)) { // pairs with the store below
        fill_table();
        STORE(is_done, 1, RELEASE);
    }
    return 0;
}

// libgcc takes the address of this to learn that there may be threads. libc's has a new version.
void __wrap___pthread_key_create(void);
void __wrap___pthread_key_create(void) {}

// libgcc calls this for unwind information that makes no sense.
void __wrap_abort(void);
void __wrap_abort(void) { libc.abort(); }
