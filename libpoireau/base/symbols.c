#include "symbols.h"

#include "text.h"

// glibc's loader defines the first, and musl's the second. They are weak, so that neither loader
// becomes a named dependency. A static program may lack all three.
extern struct r_debug _r_debug __attribute__((weak)), *_dl_debug_addr __attribute__((weak));
extern ElfW(Dyn) _DYNAMIC[] __attribute__((weak)) HIDDEN;

enum { VERSION_HIDDEN = 0x8000, GNU_HASH_SEED = 5381, GNU_HASH_FACTOR = 33 };

static const struct link_map *only_object;

void symbols_use_only(const struct link_map *program) { only_object = program; }

const struct link_map *symbols_first_object(void) {
    if (only_object)
        return only_object;
    return &_dl_debug_addr ? _dl_debug_addr->r_map : _r_debug.r_map;
}

uintptr_t symbols_loader_code(void) { return &_r_debug && !only_object ? _r_debug.r_brk : 0; }

static const struct link_map *last_searched;

void symbols_end_at(const struct link_map *last) { last_searched = last; }

const struct link_map *symbols_next(const struct link_map *object) {
    return object == last_searched ? NULL : object->l_next;
}

const struct link_map *symbols_own_object(void) {
    const struct link_map *object = symbols_first_object();
    while (object && object->l_ld != _DYNAMIC)
        object = object->l_next;
    return object;
}

static const ElfW(Dyn) * dynamic_entry(const struct link_map *object, ElfW(Sxword) tag) {
    for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry;
    return NULL;
}

const void *symbols_dynamic_address(const struct link_map *object, ElfW(Sxword) tag) {
    const ElfW(Dyn) *entry = dynamic_entry(object, tag);
    if (!entry)
        return NULL;
    // The loader has relocated these, except where it cannot write to them. The comparison is
    // signed because a vDSO may be linked at the top of the address space, as gVisor's is.
    uintptr_t address = entry->d_un.d_ptr;
    bool is_relocated = (intptr_t)address >= (intptr_t)object->l_addr;
    return (const void *)(is_relocated ? address : object->l_addr + address);
}

const struct link_map *symbols_object_named(const char *name) {
    const struct link_map *object = symbols_first_object();
    for (; object; object = object->l_next) {
        const ElfW(Dyn) *entry = dynamic_entry(object, DT_SONAME);
        const char *strings = entry ? symbols_dynamic_address(object, DT_STRTAB) : NULL;
        if (strings && text_equal(strings + entry->d_un.d_val, name))
            break;
    }
    return object;
}

// Keeps the better of `best` and the symbol at `index`.
static const ElfW(Sym) * consider(const struct link_map *object, const char *name, size_t index,
                                  const ElfW(Sym) * best) {
    const ElfW(Sym) *symbol = (const ElfW(Sym) *)symbols_dynamic_address(object, DT_SYMTAB) + index;
    const char *strings = symbols_dynamic_address(object, DT_STRTAB);
    if (symbol->st_shndx == SHN_UNDEF || !symbol->st_value ||
        ELF64_ST_BIND(symbol->st_info) == STB_LOCAL || !text_equal(strings + symbol->st_name, name))
        return best;
    const ElfW(Half) *versions = symbols_dynamic_address(object, DT_VERSYM);
    return best && versions && (versions[index] & VERSION_HIDDEN) ? best : symbol;
}

static const ElfW(Sym) *
    search_gnu_table(const struct link_map *object, const uint32_t *table, const char *name) {
    uint32_t hash = GNU_HASH_SEED;
    for (const char *at = name; *at; at++)
        hash = hash * GNU_HASH_FACTOR + (uint8_t)*at;
    uint32_t bucket_count = table[0], first_hashed = table[1], filter_words = table[2];
    const uint32_t *buckets = &table[4 + 2 * (size_t)filter_words];
    const ElfW(Sym) *best = NULL;
    for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
        uint32_t link = buckets[bucket_count + index - first_hashed]; // a hash, odd at the end
        if ((link | 1) == (hash | 1))
            best = consider(object, name, index, best);
        if (link & 1)
            break;
    }
    return best;
}

static const ElfW(Sym) *
    search_sysv_table(const struct link_map *object, const Elf_Symndx *table, const char *name) {
    uint32_t hash = 0;
    for (const char *at = name; *at; at++) {
        hash = (hash << 4) + (uint8_t)*at;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0xfffffff;
    }
    const Elf_Symndx *buckets = &table[2], *chain = &buckets[table[0]];
    const ElfW(Sym) *best = NULL;
    for (size_t index = table[0] ? buckets[hash % table[0]] : 0; index; index = chain[index])
        best = consider(object, name, index, best);
    return best;
}

const ElfW(Sym) * symbols_entry(const struct link_map *object, const char *name) {
    const void *table = symbols_dynamic_address(object, DT_GNU_HASH);
    if (table)
        return search_gnu_table(object, table, name);
    table = symbols_dynamic_address(object, DT_HASH);
    return table ? search_sysv_table(object, table, name) : NULL;
}

void *symbols_in(const struct link_map *object, const char *name) {
    const ElfW(Sym) *symbol = object ? symbols_entry(object, name) : NULL;
    if (!symbol)
        return NULL;
    void *address = (void *)(object->l_addr + symbol->st_value);
    // With no capabilities named, a resolver picks code that runs anywhere.
    if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        return ((void *(*)(uint64_t, void *))address)(0, NULL);
    return address;
}

struct definition symbols_from(const struct link_map *first, const char *name) {
    for (const struct link_map *object = first; object; object = symbols_next(object)) {
        void *address = symbols_in(object, name);
        if (address)
            return (struct definition){address, object};
    }
    return (struct definition){0};
}
