// Finds symbols by reading the loaded objects' own tables. Unlike dlsym it takes no lock, allocates
// nothing and leaves dlerror alone, so it can run inside the process's first malloc.
#pragma once

#include "base.h"

#include <link.h>

// The program, from which l_next leads through the other objects in the order of their search.
// Those loaded at start-up stay for ever; others may go while the list is read.
const struct link_map *symbols_first_object(void);

const struct link_map *symbols_own_object(void);

// For a static program, which has no list.
void symbols_use_only(const struct link_map *program);

// An address in the loader, or 0 where that is not an object of its own.
uintptr_t symbols_loader_code(void);

// For a late start, when the list already holds objects that may be unloaded. symbols_next, and the
// searches for a symbol, then end at `last`.
void symbols_end_at(const struct link_map *last);
const struct link_map *symbols_next(const struct link_map *object);

// The object with this DT_SONAME, or NULL.
const struct link_map *symbols_object_named(const char *name);

// The address in an entry of the object's dynamic section, or NULL.
const void *symbols_dynamic_address(const struct link_map *object, ElfW(Sxword) tag);

// The object's own definition, or NULL. An old version serves where there is no default one.
const ElfW(Sym) * symbols_entry(const struct link_map *object, const char *name);

struct definition {
    void *address; // NULL: there is none
    const struct link_map *object;
};

// The address of the object's own definition, or NULL. `object` may be NULL.
void *symbols_in(const struct link_map *object, const char *name);

// The first definition in `first` or an object after it.
struct definition symbols_from(const struct link_map *first, const char *name);
