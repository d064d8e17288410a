// Finds the loaded object that holds an address.
#pragma once

#include "base.h"

// A frame is a module's id above an offset from that module's load address.
enum { FRAME_OFFSET_BITS = 48 };

struct module {
    uintptr_t start, end;
    uintptr_t load_address;
    const uint8_t *frame_index; // .eh_frame_hdr, or NULL
    const uint8_t *build_id;
    const char *name;
    uint8_t build_id_length;
    bool is_stable; // its id stands for exactly this code, so what we learn may be cached
    uint16_t id;    // from 1; the same path and build id always get the same one
};

// Lists the objects loaded at start-up. They are never unloaded, so finding them takes no lock.
void modules_start(void);

// Notes the working directory, when dlopen is about to use it.
void modules_loading(const char *path);

void modules_forked(void);

// Returns a start-up module, `scratch` filled in, or NULL. The pointers in it last only while the
// object stays loaded, which it does while one of its frames is on this thread's stack.
const struct module *modules_find(uintptr_t address, struct module *scratch);

bool modules_is_self(const struct module *module);

// The directory that a relative name starts from, or "", and the name.
const char *modules_directory(const struct module *module);
const char *modules_name(const struct module *module);

static inline uint64_t modules_frame(const struct module *module, uintptr_t address) {
    uint64_t offset = module ? address - module->load_address : address;
    uint64_t id = module ? module->id : 0;
    return id << FRAME_OFFSET_BITS | (offset & ((UINT64_C(1) << FRAME_OFFSET_BITS) - 1));
}
