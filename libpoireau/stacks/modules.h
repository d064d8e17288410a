// Finds the loaded object that holds an address, without the loader's lock.
#pragma once

#include "../base/base.h"

#include <link.h>

struct module {
    uintptr_t start, end;
    uintptr_t load_address;
    uint64_t key;               // the same path and build id always get the same one
    const uint8_t *frame_index; // .eh_frame_hdr, or NULL
    const uint8_t *build_id;
    const char *name;
    const struct link_map *object;
    const ElfW(Phdr) * segments;
    uint16_t segment_count;
    uint8_t build_id_length;
    bool has_go;    // Go's linker has left its note
    bool is_stable; // its key stands for exactly this code, so what we learn may be cached
    // The widest space between two segments. The kernel leaves the loader's unmapped, so a later
    // object can lie in it.
    uintptr_t gap_start, gap_length;
};

// Lists the objects loaded at start-up. They are never unloaded, and the list never changes.
void modules_start(void);

// Notes the working directory, when dlopen is about to use it.
void modules_loading(const char *path);

// Returns a start-up module, `scratch` filled in, or NULL. The pointers in it last only while the
// object stays loaded, which it does while one of its frames is on this thread's stack.
const struct module *modules_find(uintptr_t address, struct module *scratch);

// The same, but only of those that were loaded at start-up.
const struct module *modules_find_at_startup(uintptr_t address);

// This library's module, unless a sampler that is linked into a program has set it before the
// start.
extern HIDDEN struct own_code { uintptr_t start, length; } modules_own_code;

static inline bool modules_is_own_code(uintptr_t address) {
    return address - modules_own_code.start < modules_own_code.length;
}

bool modules_is_loader(const struct module *module);

// The directory that a relative name starts from, or "", and the name.
const char *modules_directory(const struct module *module);
const char *modules_name(const struct module *module);

// The program's path as it was started.
const char *modules_program(void);

// Names a place in the code, wherever its module is loaded. `module` may be NULL.
static inline uint64_t modules_frame(const struct module *module, uintptr_t address) {
    return module ? module->key + (address - module->load_address) : address;
}
