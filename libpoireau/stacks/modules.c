#include "modules.h"

#include "../base/libc.h"
#include "../base/process.h"
#include "../base/symbols.h"
#include "../base/system.h"
#include "../base/text.h"
#include "objects.h"
#include "../runtimes/v8/v8.h"

#include <limits.h>

enum { MOST_STARTUP_MODULES = 1024 };

static struct {
    size_t count;
    const struct link_map *last;
    const char *program;
    char executable[PATH_MAX];
    struct module modules[MOST_STARTUP_MODULES]; // sorted by address
} startup;

struct own_code modules_own_code;

// Threads that call dlopen may write it at once. Its last byte stays zero, so at worst it is wrong.
static char directory[PATH_MAX];

static void add_startup(const struct link_map *object) {
    struct module module;
    if (!objects_describe(object, &module))
        return;
    size_t place = startup.count++;
    module.key = hash_step(hash_step(GOLDEN, place), GOLDEN);
    module.is_stable = true;
    for (; place > 0 && startup.modules[place - 1].start > module.start; place--)
        startup.modules[place] = startup.modules[place - 1];
    startup.modules[place] = module;
}

// When ld.so is run as a command, the kernel takes that for the program, and loads no interpreter.
static void find_executable(void) {
    char link[sizeof "/proc/self/map_files/-" + 32];
    struct text text = TEXT_IN(link);
    struct module program;
    startup.program = (const char *)libc.getauxval(AT_EXECFN);
    const struct link_map *first = symbols_first_object();
    if (libc.getauxval(AT_BASE) || !first->l_next || !objects_describe(first, &program)) {
        text_add(&text, "/proc/self/exe");
    } else {
        startup.program = libc.arguments ? libc.arguments[0] : first->l_name;
        text_add(&text, "/proc/self/map_files/");
        text_add_number(&text, round_down(program.start, page_size), 16);
        text_add(&text, "-");
        text_add_number(&text, objects_first_mapping_end(), 16);
    }
    system_read_link(link, startup.executable, sizeof startup.executable);
}

void modules_start(void) {
    const struct link_map *object = symbols_first_object();
    for (; object && startup.count < MOST_STARTUP_MODULES; object = symbols_next(object))
        add_startup(startup.last = object);
    struct module scratch;
    if (modules_find((uintptr_t)&startup, &scratch) == &scratch) // we were attached, and stay
        add_startup(symbols_own_object());
    const struct module *own = modules_find((uintptr_t)&startup, &scratch);
    if (own && !modules_own_code.length)
        modules_own_code = (struct own_code){own->start, own->end - own->start};
    find_executable();
    v8_start();
    system_directory(directory, sizeof directory - 1);
}

static bool is_relative_path(const char *name) {
    return *name != '/' && text_file_name(name) != name;
}

void modules_loading(const char *path) {
    if (path && is_relative_path(path) && !process_is_sandboxed())
        system_directory(directory, sizeof directory - 1);
}

static uint64_t key_of(const struct module *module) {
    uint64_t key = module->end - module->start;
    for (const char *at = module->name; *at; at++)
        key = (key ^ (uint8_t)*at) * GOLDEN;
    for (size_t i = 0; i < module->build_id_length; i++)
        key = (key ^ module->build_id[i]) * GOLDEN;
    return hash_step(hash_step(key, 0), 0);
}

static ALWAYS_INLINE bool holds(const struct module *module, uintptr_t address) {
    return address >= module->start && address < module->end &&
           address - module->gap_start >= module->gap_length;
}

const struct module *modules_find_at_startup(uintptr_t address) {
    // The module that was last found near each address. Only a guess, so it orders nothing.
    static _Atomic uint16_t guesses[512];
    _Atomic uint16_t *guess = &guesses[address / (64 * KIB) % COUNT(guesses)];
    const struct module *candidate = &startup.modules[LOAD(guess, RELAXED)];
    if (holds(candidate, address))
        return candidate;
    candidate = startup.modules;
    for (size_t count = startup.count; count > 1; count -= count / 2)
        if (candidate[count / 2].start <= address)
            candidate += count / 2;
    if (!holds(candidate, address))
        return NULL;
    STORE(guess, (uint16_t)(candidate - startup.modules), RELAXED);
    return candidate;
}

const struct module *modules_find(uintptr_t address, struct module *scratch) {
    const struct module *module = modules_find_at_startup(address);
    if (module)
        return module;
    if (!objects_find(address, startup.last, scratch))
        return NULL;
    scratch->key = key_of(scratch);
    scratch->is_stable = scratch->build_id_length > 0;
    return scratch;
}

bool modules_is_loader(const struct module *module) {
    return symbols_loader_code() - module->start < module->end - module->start;
}

const char *modules_program(void) { return startup.program ? startup.program : ""; }

const char *modules_name(const struct module *module) {
    // musl lists the program by the path that started it, which may be relative.
    if (*module->name && module->object != symbols_first_object())
        return module->name;
    return *startup.executable ? startup.executable : modules_program();
}

const char *modules_directory(const struct module *module) {
    return is_relative_path(modules_name(module)) ? directory : "";
}
