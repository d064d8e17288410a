#include "objects.h"

#include "../base/libc.h"
#include "../base/symbols.h"
#include "../base/system.h"
#include "../base/text.h"

enum { LONGEST_BUILD_ID = 32, MOST_PAGES_SEARCHED = 1024, MOST_OBJECTS = 1 << 16, HINT_BITS = 8 };

enum { NT_GO_BUILD_ID = 4 };

struct segments {
    const ElfW(Phdr) * first;
    size_t count;
};

static void read_notes(struct module *module, const uint8_t *notes, const ElfW(Phdr) * segment) {
    size_t unit = larger(segment->p_align, 4);
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment->p_memsz;) {
        const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + at);
        size_t content = round_up(at + sizeof *note + note->n_namesz, unit);
        at = round_up(content + note->n_descsz, unit);
        if (note->n_type == NT_GO_BUILD_ID && content <= segment->p_memsz &&
            note->n_namesz == sizeof "Go\0" && text_equal((const char *)(note + 1), "Go"))
            module->has_go = true;
        if (note->n_type == NT_GNU_BUILD_ID && content + note->n_descsz <= segment->p_memsz &&
            note->n_namesz == sizeof "GNU" && text_equal((const char *)(note + 1), "GNU")) {
            module->build_id = notes + content;
            module->build_id_length = (uint8_t)smaller(note->n_descsz, LONGEST_BUILD_ID);
        }
    }
}

static const ElfW(Phdr) * loaded_at(struct segments segments, ElfW(Addr) linked_address) {
    for (const ElfW(Phdr) *segment = segments.first; segments.count-- > 0; segment++)
        if (segment->p_type == PT_LOAD && linked_address - segment->p_vaddr < segment->p_memsz)
            return segment;
    return NULL;
}

// False if these are not the object's segments.
static bool describe(const struct link_map *object, struct segments segments,
                     struct module *module) {
    const ElfW(Phdr) *end = segments.first + segments.count;
    bool is_its_own = !object->l_ld; // a static program
    for (const ElfW(Phdr) *segment = segments.first; segment < end; segment++)
        is_its_own |= segment->p_type == PT_DYNAMIC &&
                      object->l_addr + segment->p_vaddr == (uintptr_t)object->l_ld;
    if (!is_its_own)
        return false;
    *module = (struct module){UINTPTR_MAX,
                              0,
                              object->l_addr,
                              .name = object->l_name,
                              .object = object,
                              .segments = segments.first,
                              .segment_count = (uint16_t)segments.count};
    for (const ElfW(Phdr) *segment = segments.first; segment < end; segment++) {
        uintptr_t start = object->l_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD) {
            if (module->end && start > module->end + module->gap_length) {
                module->gap_start = module->end;
                module->gap_length = start - module->end;
            }
            module->start = smaller(module->start, start);
            module->end = larger(module->end, start + segment->p_memsz);
        } else if (segment->p_type == PT_GNU_EH_FRAME && loaded_at(segments, segment->p_vaddr)) {
            module->frame_index = (const uint8_t *)start;
        } else if (segment->p_type == PT_NOTE && loaded_at(segments, segment->p_vaddr)) {
            read_notes(module, (const uint8_t *)start, segment);
        }
    }
    return true;
}

// `page` can be read.
static bool describe_from(const struct link_map *object, uintptr_t page, struct module *module) {
    const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)page;
    if (!text_after((const char *)header->e_ident, ELFMAG))
        return false;
    struct segments segments = {(const ElfW(Phdr) *)(page + header->e_phoff), header->e_phnum};
    uintptr_t last = (uintptr_t)(segments.first + segments.count) - 1;
    // patchelf can move the segments' headers far from the first page.
    return (last - page < page_size ||
            (system_can_read((uintptr_t)segments.first) && system_can_read(last))) &&
           describe(object, segments, module);
}

static struct segments program_segments(void) {
    return (struct segments){(const ElfW(Phdr) *)libc.getauxval(AT_PHDR), libc.getauxval(AT_PHNUM)};
}

bool objects_describe(const struct link_map *object, struct module *module) {
    if (object == symbols_first_object() && describe(object, program_segments(), module))
        return true;
    if (system_can_read(object->l_addr) && describe_from(object, object->l_addr, module))
        return true;
    // A prelinked object's addresses do not start at zero. Its header lies just before its symbols.
    uintptr_t page = round_down((uintptr_t)symbols_dynamic_address(object, DT_SYMTAB), page_size);
    for (int tries = 0; tries < MOST_PAGES_SEARCHED && system_can_read(page); tries++) {
        if (describe_from(object, page, module))
            return true;
        page -= page_size;
    }
    return false;
}

const ElfW(Phdr) * objects_segment_in(const struct module *module, uintptr_t address) {
    return loaded_at((struct segments){module->segments, module->segment_count},
                     address - module->load_address);
}

const ElfW(Phdr) * objects_segment_at(const struct link_map *object, uintptr_t address) {
    struct module module;
    return objects_describe(object, &module) ? objects_segment_in(&module, address) : NULL;
}

uintptr_t objects_first_mapping_end(void) {
    struct segments segments = program_segments();
    for (const ElfW(Phdr) *segment = segments.first; segments.count-- > 0; segment++)
        if (segment->p_type == PT_LOAD)
            return round_up(symbols_first_object()->l_addr + segment->p_vaddr + segment->p_filesz,
                            page_size);
    return 0;
}

// Before glibc 2.35 only the loader's list can say, and its lock may be held for ever by a thread
// that a fork left behind. So the list is read without it. Another thread's dlclose may be freeing
// any entry but the one that we want: each is checked before it is read, and nothing that an entry
// points to is read unless it is the nearest below the address.
static bool is_readable(const struct link_map *object) {
    return object && system_can_read((uintptr_t)object) &&
           ((uintptr_t)object % page_size <= page_size - sizeof *object ||
            system_can_read((uintptr_t)(object + 1) - 1));
}

static bool holds(const struct link_map *object, uintptr_t address, struct module *module) {
    return system_can_read((uintptr_t)object->l_ld) && objects_describe(object, module) &&
           address >= module->start && address < module->end;
}

static bool search_list(uintptr_t address, const struct link_map *object, struct module *module) {
    // The object last found near each address. A hint is checked like any other entry.
    static _Atomic(const struct link_map *) hints[1 << HINT_BITS];
    _Atomic(const struct link_map *) *hint =
        &hints[address / (64 * KIB) * GOLDEN >> (64 - HINT_BITS)];
    const struct link_map *best = LOAD(hint, RELAXED);
    if (is_readable(best) && is_readable(best->l_prev) && best->l_prev->l_next == best &&
        address >= best->l_addr && address < (uintptr_t)best->l_ld && holds(best, address, module))
        return true;
    best = NULL;
    for (int count = 0; count < MOST_OBJECTS && is_readable(object = object->l_next); count++)
        if (object->l_addr <= address && (!best || object->l_addr > best->l_addr))
            best = object;
    if (!best || !holds(best, address, module))
        return false;
    STORE(hint, best, RELAXED);
    return true;
}

bool objects_find(uintptr_t address, const struct link_map *last_at_start, struct module *module) {
#ifndef POIREAU_BEFORE_GLIBC_2_35
    struct found_object found;
    if (libc.find_object)
        return libc.find_object((void *)address, &found) == 0 &&
               describe_from(found.object, (uintptr_t)found.start, module);
#endif
    return search_list(address, last_at_start, module);
}
