// A sample stays where pymalloc put it, as preload/start.c explains, so frees are wrapped too.
#include "python_objects.h"

#include "../../base/settings.h"
#include "../../base/symbols.h"
#include "../../heap/owned.h"
#include "cpython.h"
#include "../../frontends/preload/allocate.h"

enum { LARGEST_SMALL = 512 }; // pymalloc passes the rest to malloc
enum domain { DOMAIN_RAW, DOMAIN_MEM, DOMAIN_OBJ };

// PyMemAllocatorEx
struct allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void *(*allocate_zeroed)(void *context, size_t count, size_t each);
    void *(*reallocate)(void *context, void *old, size_t size);
    void (*release)(void *context, void *pointer);
};

static struct allocator pymalloc;

static bool is_sample(const void *pointer) { return owned_maybe(pointer) && owned_find(pointer); }

// When it is out of arenas, pymalloc falls back on malloc, which may have sampled the block.
static void *track(void *result, size_t size, struct draw draw) {
    if (result && draw.weight && !is_sample(result)) {
        SCOPED_CALL(call, BLOCK_MALLOC);
        record_birth(&(struct birth){sample_track(result), size, draw}, &call);
    }
    return result;
}

static NOINLINE void *allocate_drawing(void *context, size_t size) {
    struct draw draw = sample_draw(size);
    return track(pymalloc.allocate(context, size), size, draw);
}

static void *allocate(void *context, size_t size) {
    if (!UNLIKELY(size > LARGEST_SMALL) && sampler_expired(size))
        return allocate_drawing(context, size);
    return pymalloc.allocate(context, size);
}

static NOINLINE void *allocate_zeroed_drawing(void *context, size_t count, size_t each) {
    struct draw draw = sample_draw(count * each);
    return track(pymalloc.allocate_zeroed(context, count, each), count * each, draw);
}

// CPython has refused a product that overflows.
static void *allocate_zeroed(void *context, size_t count, size_t each) {
    if (count * each <= LARGEST_SMALL && sampler_expired(count * each))
        return allocate_zeroed_drawing(context, count, each);
    return pymalloc.allocate_zeroed(context, count, each);
}

// Larger samples, and guarded ones, came from malloc and end in its hooks.
static void end_if_small(void *pointer) {
    const struct block *block = owned_find(pointer);
    if (block && !block->slot.start && block->sample.size <= LARGEST_SMALL)
        free_if_diverted(pointer);
}

static NOINLINE void release_slowly(void *context, void *pointer) {
    end_if_small(pointer);
    pymalloc.release(context, pointer);
}

static void release(void *context, void *pointer) {
    if (owned_maybe(pointer))
        release_slowly(context, pointer);
    else
        pymalloc.release(context, pointer);
}

// A block that came from malloc goes to realloc however small it becomes, and is counted there. The
// stack can be taken after the move, since no running frame is ever resized.
static void *reallocate(void *context, void *old, size_t size) {
    if (owned_maybe(old))
        end_if_small(old);
    uint64_t position = sampler_position();
    void *result = pymalloc.reallocate(context, old, size);
    if (size <= LARGEST_SMALL && sampler_position() == position && sampler_expired(size))
        track(result, size, sample_draw(size));
    return result;
}

// PyObjectArenaAllocator
struct arenas {
    void *context;
    void *(*map)(void *context, size_t size);
    void (*unmap)(void *context, void *arena, size_t size);
};

static struct arenas arenas;

// An arena is not sampled as a mapping, since the objects in it are.
static void *map_arena(void *context, size_t size) {
    SCOPED_REENTRY_GUARD;
    return arenas.map(context, size);
}

static void wrap_arenas(void) {
    typedef void accessor(struct arenas *);
    accessor *get = symbols_from(symbols_first_object(), "PyObject_GetArenaAllocator").address;
    accessor *set = symbols_from(symbols_first_object(), "PyObject_SetArenaAllocator").address;
    if (get && set) {
        get(&arenas);
        set(&(struct arenas){arenas.context, map_arena, arenas.unmap});
    }
}

static bool wrap(void) {
    typedef void accessor(enum domain, struct allocator *);
    accessor *get = symbols_from(symbols_first_object(), "PyMem_GetAllocator").address;
    accessor *set = symbols_from(symbols_first_object(), "PyMem_SetAllocator").address;
    if (!get || !set)
        return false;
    struct allocator raw, memory;
    get(DOMAIN_RAW, &raw);
    get(DOMAIN_MEM, &memory);
    get(DOMAIN_OBJ, &pymalloc);
    if (pymalloc.allocate == raw.allocate) // built without pymalloc, so malloc sees everything
        return true;
    if (pymalloc.allocate != memory.allocate || pymalloc.context != memory.context)
        return false;
    struct allocator wrapper = {pymalloc.context, allocate, allocate_zeroed, reallocate, release};
    set(DOMAIN_MEM, &wrapper);
    set(DOMAIN_OBJ, &wrapper);
    wrap_arenas();
    return true;
}

void python_objects_start(void) {
    if (cpython_status() == CPYTHON_AT_START && !(settings.python_objects && wrap()) &&
        !settings.python_uses_malloc)
        ledger_set_flag(LEDGER_PYTHON_OBJECTS_UNSEEN, true);
}
