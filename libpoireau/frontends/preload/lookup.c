#include "lookup.h"

#include "../../base/libc.h"
#include "../../base/symbols.h"
#include "../../base/text.h"
#include "stand_ins.h"

static void *thread_function(const char *name) {
    void *found = symbols_in(libc.object, name);
    return found ? found : symbols_in(symbols_object_named("libpthread.so.0"), name);
}

void lookup_next_functions(const struct link_map *after_us) {
    // Nothing may follow us if we were linked after libc, or loaded with dlopen.
    if (!symbols_from(after_us, "malloc").address)
        after_us = libc.object;
    // A search that fails reads every object, so one search answers for a whole allocator.
    bool has_tcmalloc = symbols_from(after_us, "tc_free").address;
    bool has_mimalloc = symbols_from(after_us, "mi_free").address;
    for (size_t i = 0; i < NEXT_COUNT; i++) {
        const char *name = next_names[i];
        bool is_ruled_out = (!has_tcmalloc && text_after(name, "tc_")) ||
                            (!has_mimalloc && text_after(name, "mi_"));
        void *found = is_ruled_out ? NULL : symbols_from(after_us, name).address;
        next_is_missing[i] = !found;
        next_functions[i] = found ? found : stand_in_for(i);
    }
    const struct link_map *allocator = symbols_from(after_us, "malloc").object;
    bool is_glibc = allocator == libc.object;
#define IS_ITS_OWN(name) (symbols_in(allocator, #name) == next_functions[NEXT_##name])
    next_allocator = (struct next_allocator){
        .is_glibc = is_glibc,
        .is_well_known = symbols_in(allocator, "nallocx") || symbols_in(allocator, "tc_nallocx") ||
                         symbols_in(allocator, "mi_good_size"),
        .measures_blocks = IS_ITS_OWN(malloc_usable_size),
        .new_calls_malloc = !IS_ITS_OWN(_Znwm),
        .strdup_calls_malloc = is_glibc || !(IS_ITS_OWN(strdup) || IS_ITS_OWN(strndup)),
        // Linkers put an object's code before its dynamic section.
        .code_start = allocator->l_addr,
        .code_end = (uintptr_t)allocator->l_ld,
    };
    next_threads = (struct next_threads){thread_function("pthread_attr_getdetachstate"),
                                         thread_function("pthread_attr_getstack"),
                                         thread_function("pthread_attr_getstacksize")};
}
