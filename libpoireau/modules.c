#include "modules.h"

#include "process.h"
#include "system.h"
#include "table.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>

// Ids with all bits set would look like the ledger's tags.
enum { MOST_STARTUP_MODULES = 1024, LAST_ID = UINT16_MAX - 1, LONGEST_BUILD_ID = 32 };

static struct module startup[MOST_STARTUP_MODULES]; // sorted by address
static size_t startup_count;
static struct table later_ids;
static _Atomic uint32_t last_id;
static char executable[PATH_MAX], directory[PATH_MAX];
static bool forked;

static void find_build_id(struct module *module, const uint8_t *notes, const ElfW(Phdr) * segment) {
    size_t unit = larger(segment->p_align, 4);
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment->p_memsz;) {
        const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + at);
        size_t content = round_up(at + sizeof *note + note->n_namesz, unit);
        at = round_up(content + note->n_descsz, unit);
        if (note->n_type == NT_GNU_BUILD_ID && content + note->n_descsz <= segment->p_memsz &&
            note->n_namesz == sizeof "GNU" && memcmp(note + 1, "GNU", sizeof "GNU") == 0) {
            module->build_id = notes + content;
            module->build_id_length = (uint8_t)smaller(note->n_descsz, LONGEST_BUILD_ID);
        }
    }
}

static bool is_loaded(const struct dl_phdr_info *object, uintptr_t address) {
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return true;
    }
    return false;
}

static struct module describe(const struct dl_phdr_info *object) {
    struct module module = {UINTPTR_MAX, 0, object->dlpi_addr, .name = object->dlpi_name};
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD) {
            module.start = smaller(module.start, start);
            module.end = larger(module.end, start + segment->p_memsz);
        } else if (segment->p_type == PT_GNU_EH_FRAME && is_loaded(object, start)) {
            module.frame_index = (const uint8_t *)start;
        } else if (segment->p_type == PT_NOTE && is_loaded(object, start)) {
            find_build_id(&module, (const uint8_t *)start, segment);
        }
    }
    return module;
}

static int add_startup(struct dl_phdr_info *object, size_t size, void *unused) {
    struct module module = describe(object);
    module.id = (uint16_t)++last_id;
    module.is_stable = true;
    size_t place = startup_count++;
    for (; place > 0 && startup[place - 1].start > module.start; place--)
        startup[place] = startup[place - 1];
    startup[place] = module;
    return startup_count == MOST_STARTUP_MODULES;
}

void modules_start(void) {
    dl_iterate_phdr(add_startup, NULL);
    system_read_link("/proc/self/exe", executable, sizeof executable);
    system_directory(directory, sizeof directory - 1);
}

void modules_loading(const char *path) {
    if (path && *path != '/' && strchr(path, '/') && !process.sandboxed)
        system_directory(directory, sizeof directory - 1);
}

void modules_forked(void) { forked = true; }

#if defined(DLFO_EH_SEGMENT_TYPE) && !defined(POIREAU_BEFORE_GLIBC_2_35)
static bool find_later(uintptr_t address, struct module *module) {
    struct dl_find_object found;
    if (_dl_find_object((void *)address, &found) != 0)
        return false;
    const ElfW(Ehdr) *header = found.dlfo_map_start;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_phoff + header->e_phnum * sizeof(ElfW(Phdr)) > page_size)
        return false;
    *module = describe(&(struct dl_phdr_info){
        .dlpi_addr = found.dlfo_link_map->l_addr,
        .dlpi_name = found.dlfo_link_map->l_name,
        .dlpi_phdr = (const ElfW(Phdr) *)((const char *)header + header->e_phoff),
        .dlpi_phnum = header->e_phnum,
    });
    return true;
}
#else
static int describe_if_holder(struct dl_phdr_info *object, size_t size, void *data) {
    struct module *module = data;
    if (!is_loaded(object, module->start))
        return false;
    *module = describe(object);
    return true;
}

// This takes the loader's lock, which a child may have inherited from a thread that it lacks.
static bool find_later(uintptr_t address, struct module *module) {
    module->start = address;
    return !forked && dl_iterate_phdr(describe_if_holder, module);
}
#endif

static uint16_t id_of(const struct module *module) {
    uint64_t key = module->end - module->start;
    for (const char *at = module->name; *at; at++)
        key = (key ^ (uint8_t)*at) * GOLDEN;
    for (size_t i = 0; i < module->build_id_length; i++)
        key = (key ^ module->build_id[i]) * GOLDEN;
    key = hash_step(key, 0) | 2;
    uint32_t id = table_find(&later_ids, key);
    if (!id && last_id < LAST_ID && (id = ++last_id) <= LAST_ID)
        table_add(&later_ids, key, id);
    return id <= LAST_ID ? (uint16_t)id : 0;
}

const struct module *modules_find(uintptr_t address, struct module *scratch) {
    const struct module *candidate = startup;
    for (size_t count = startup_count; count > 1; count -= count / 2)
        if (candidate[count / 2].start <= address)
            candidate += count / 2;
    if (address >= candidate->start && address < candidate->end)
        return candidate;
    if (!find_later(address, scratch) || !(scratch->id = id_of(scratch)))
        return NULL;
    scratch->is_stable = scratch->build_id_length > 0;
    return scratch;
}

bool modules_is_self(const struct module *module) {
    return (uintptr_t)&startup_count - module->start < module->end - module->start;
}

const char *modules_name(const struct module *module) {
    if (*module->name)
        return module->name;
    const char *as_typed = (const char *)getauxval(AT_EXECFN);
    return *executable || !as_typed ? executable : as_typed;
}

const char *modules_directory(const struct module *module) {
    const char *name = modules_name(module);
    return *name != '/' && strchr(name, '/') ? directory : "";
}
