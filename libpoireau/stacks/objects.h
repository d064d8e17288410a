// From the loader's objects to modules: finds the object that holds an address, and reads its
// headers.
#pragma once

#include "modules.h"

// Both fill in all but `key` and `is_stable`, or return false.
bool objects_describe(const struct link_map *object, struct module *module);

// For an address in an object that was loaded after `last_at_start`.
bool objects_find(uintptr_t address, const struct link_map *last_at_start, struct module *module);

// The loaded segment that holds `address`, or NULL.
const ElfW(Phdr) * objects_segment_at(const struct link_map *object, uintptr_t address);
const ElfW(Phdr) * objects_segment_in(const struct module *module, uintptr_t address);

// The end of the program's first mapping.
uintptr_t objects_first_mapping_end(void);
