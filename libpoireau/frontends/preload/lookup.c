#include "lookup.h"

#include "../../base/libc.h"
#include "../../base/symbols.h"
#include "../../base/text.h"
#include "nested.h"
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
    const struct link_map *allocator = symbols_from(after_us, "malloc").object;
    bool is_libc = allocator == libc.object;
    bool is_well_known = symbols_in(allocator, "nallocx") || symbols_in(allocator, "tc_nallocx") ||
                         symbols_in(allocator, "mi_good_size");
    for (size_t i = 0; i < NEXT_COUNT; i++) {
        const char *name = next_names[i];
        bool is_ruled_out = (!has_tcmalloc && text_after(name, "tc_")) ||
                            (!has_mimalloc && text_after(name, "mi_"));
        struct definition found =
            is_ruled_out ? (struct definition){0} : symbols_from(after_us, name);
        bool is_known = found.object == libc.object || (found.object == allocator && is_well_known);
        next_is_missing[i] = !found.address;
        bool is_musl = libc.is_musl && found.object == libc.object;
        next_functions[i] = !found.address ? stand_in_for(i)
                            : is_musl      ? nested_wrap_musl(i, found.address, is_libc)
                            : is_known     ? found.address
                                           : nested_wrap(i, found.address);
    }
#define IS_ITS_OWN(name) (symbols_in(allocator, #name) == next_functions[NEXT_##name])
    next_allocator = (struct next_allocator){
        .is_glibc = is_libc && !libc.is_musl,
        .is_well_known = is_well_known,
        .measures_blocks = IS_ITS_OWN(malloc_usable_size),
        .new_calls_malloc = !IS_ITS_OWN(_Znwm),
        .strdup_calls_malloc = is_libc || !(IS_ITS_OWN(strdup) || IS_ITS_OWN(strndup)),
        .object = allocator,
    };
    next_threads = (struct next_threads){
        thread_function("pthread_attr_getdetachstate"), thread_function("pthread_attr_getstack"),
        thread_function("pthread_attr_getstacksize"),
        libc.is_musl ? thread_function("pthread_attr_init") : NULL};
}
