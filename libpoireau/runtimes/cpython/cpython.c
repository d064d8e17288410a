#include "cpython.h"

#include "../../base/libc.h"
#include "../../base/settings.h"
#include "../../base/symbols.h"
#include "../../base/system.h"
#include "cpython_layout.h"

enum { OWNED_BY_GENERATOR = 1, OWNED_BY_EVALUATOR = 3, IS_ENTRY_IN_3_11 = 68 };
enum { LONGEST_RUN = 256, OTHERS_BITS = 6 };
// What a walk's state holds. The load address is there because a late libpython may be reloaded.
enum { FRAME, CFRAME, BASE };

// The thread that moves the status to BEING_FOUND writes the rest, and then releases the status.
static struct {
    _Atomic enum cpython_status status;
    struct cpython_layout layout;
    uint64_t module_key;
    // From the load address.
    uintptr_t this_thread, is_finalizing, code_type, string_type, evaluator, evaluator_end;
    // In guard mode, the threads that are reading; and the load address that they use.
    _Atomic unsigned readers;
    _Atomic uintptr_t base;
} python;

static bool is_finalizing(uintptr_t base) {
    return ((int (*)(void))(base + python.is_finalizing))();
}

// Either the reader sees that shutdown has begun, or cpython_may_read_freed sees the reader.
static uintptr_t start_reading(uintptr_t base) {
    if (UNLIKELY(settings.guard)) {
        STORE(&python.base, base, RELAXED);
        ADD(&python.readers, 1, RELEASE);
        atomic_thread_fence(memory_order_seq_cst);
    }
    return base;
}

static void stop_reading(const uintptr_t *unused) {
    if (UNLIKELY(settings.guard))
        SUBTRACT(&python.readers, 1, RELEASE);
}

#define SCOPED_READING(name, base) \
    __attribute__((cleanup(stop_reading))) const uintptr_t name = start_reading(base)

bool cpython_may_read_freed(void) {
    atomic_thread_fence(memory_order_seq_cst);
    if (!LOAD(&python.readers, ACQUIRE)) // pairs with start_reading and stop_reading
        return false;
    // A fork can leave a reader counted, and the child may have unloaded the interpreter since.
    uintptr_t base = LOAD(&python.base, RELAXED);
    return system_can_read(base + python.is_finalizing) && is_finalizing(base);
}

static uintptr_t word_at(uintptr_t object, size_t offset) {
    return FIELD(uintptr_t, object, offset);
}

static struct language_text text_of(uintptr_t string, uintptr_t base) {
    enum { WIDTH_SHIFT = 2, COMPACT = 0x20, ASCII = 0x40 };
    // An instance of a subclass of str keeps its text elsewhere, and goes without.
    if (word_at(string, OBJECT_TYPE) != base + python.string_type)
        return (struct language_text){""};
    unsigned state = FIELD(uint8_t, string, STRING_STATE);
    if (!(state & COMPACT))
        return (struct language_text){""};
    size_t start = state & ASCII ? python.layout.ascii_text : python.layout.other_text;
    return (struct language_text){(const char *)string + start,
                                  (uint32_t)word_at(string, OBJECT_LENGTH),
                                  state >> WIDTH_SHIFT & 7};
}

// From 3.12 each call of the evaluator links in a frame that lies on the C stack, and has no code.
static bool is_evaluators(uintptr_t frame) {
    return python.layout.minor >= 12 &&
           FIELD(uint8_t, frame, python.layout.owner) >= OWNED_BY_EVALUATOR;
}

// A run is the frames that one call of the evaluator executes.
static bool ends_run(uintptr_t frame) {
    if (python.layout.minor == 11)
        return FIELD(uint8_t, frame, IS_ENTRY_IN_3_11);
    return python.layout.minor < 11 || is_evaluators(frame);
}

// Says which native frame the next run belongs to.
static void place_run(struct runtime_walk *walk) {
    uintptr_t marker = walk->state[CFRAME];
    if (python.layout.minor >= 12) {
        uintptr_t frame = walk->state[FRAME];
        for (int count = 0; frame && !is_evaluators(frame); count++)
            frame = count < LONGEST_RUN ? word_at(frame, python.layout.caller) : 0;
        marker = frame;
    }
    // 3.9 has no marker, so its frames are paired with the evaluator's in order.
    walk->marker = marker ? marker : UINTPTR_MAX;
    walk->code_start = walk->state[BASE] + python.evaluator;
    walk->code_end = marker ? 0 : walk->state[BASE] + python.evaluator_end;
}

static bool begin_at(struct runtime_walk *walk, uintptr_t load_address) {
    const struct cpython_layout *layout = &python.layout;
    SCOPED_READING(base, load_address);
    uintptr_t thread =
        is_finalizing(base) ? 0 : ((uintptr_t(*)(void))(base + python.this_thread))();
    // A host that embeds Python can delete a thread's state from another thread.
    if (!thread || !system_can_read(thread + layout->thread_id) ||
        word_at(thread, layout->thread_id) != libc.pthread_self())
        return false;
    uintptr_t cframe = layout->thread_cframe ? word_at(thread, layout->thread_cframe) : 0;
    uintptr_t frame = layout->thread_frame ? word_at(thread, layout->thread_frame) : 0;
    if (is_finalizing(base)) // so those may have been read from freed memory
        return false;
    if (!layout->thread_frame && cframe)
        frame = word_at(cframe, layout->cframe_frame);
    if (!frame || is_finalizing(base))
        return false;
    walk->state[FRAME] = frame;
    walk->state[CFRAME] = layout->minor < 12 ? cframe : 0;
    walk->state[BASE] = base;
    place_run(walk);
    return true;
}

static bool begin(struct runtime_walk *walk) { return begin_at(walk, LOAD(&python.base, RELAXED)); }

// False ends the walk.
static bool add_frame(struct runtime_walk *walk, uintptr_t frame, uintptr_t base) {
    const struct cpython_layout *layout = &python.layout;
    uintptr_t code = round_down(word_at(frame, layout->code), 4); // 3.14 has tags in the low bits
    if (!code || word_at(code, OBJECT_TYPE) != base + python.code_type)
        return false;
    long offset;
    if (layout->minor < 11) {
        offset = FIELD(int, frame, layout->position) * (layout->minor == 10 ? 2L : 1L);
    } else {
        offset = (long)(word_at(frame, layout->position) - code - layout->code_size);
        // As in a traceback, a frame that is still being set up counts as its caller's line.
        if (FIELD(uint8_t, frame, layout->owner) != OWNED_BY_GENERATOR &&
            offset < 2L * FIELD(int, code, layout->first_traceable))
            return true;
    }
    return walk->add(walk,
                     &(struct language_frame){LANGUAGE_PYTHON, cpython_line(layout, code, offset),
                                              text_of(word_at(code, layout->name), base),
                                              text_of(word_at(code, layout->file), base)});
}

static bool resume(struct runtime_walk *walk) {
    SCOPED_READING(base, walk->state[BASE]);
    uintptr_t frame = walk->state[FRAME];
    for (int count = 0, is_last = false; !is_last; count++) {
        if (count == LONGEST_RUN || is_finalizing(base) ||
            (!is_evaluators(frame) && !add_frame(walk, frame, base)))
            return false;
        is_last = ends_run(frame);
        if (!(frame = word_at(frame, python.layout.caller)))
            return false;
    }
    walk->state[FRAME] = frame;
    if (walk->state[CFRAME])
        walk->state[CFRAME] = word_at(walk->state[CFRAME], python.layout.cframe_previous);
    place_run(walk);
    return true;
}

static const struct runtime runtime = {begin, resume};

static uintptr_t offset_of(const struct link_map *object, const char *name) {
    const ElfW(Sym) *symbol = symbols_entry(object, name);
    return symbol ? symbol->st_value : 0;
}

static bool learn(const struct link_map *object) {
    const ElfW(Sym) *evaluator = symbols_entry(object, "_PyEval_EvalFrameDefault");
    if (!evaluator || !cpython_layout(object, &python.layout))
        return false;
    python.evaluator = evaluator->st_value;
    python.evaluator_end = evaluator->st_value + evaluator->st_size;
    python.this_thread = offset_of(object, "PyGILState_GetThisThreadState");
    python.is_finalizing =
        offset_of(object, python.layout.minor >= 13 ? "Py_IsFinalizing" : "_Py_IsFinalizing");
    python.code_type = offset_of(object, "PyCode_Type");
    python.string_type = offset_of(object, "PyUnicode_Type");
    return python.this_thread && python.is_finalizing && python.string_type;
}

// A program that is not position-independent has its own copy of each object that it names, and
// the interpreter then uses that one.
static void prefer_programs(const char *name, uintptr_t *offset, uintptr_t base) {
    void *copy = symbols_in(symbols_first_object(), name);
    if (copy)
        *offset = (uintptr_t)copy - base;
}

static void find(const struct link_map *object, uint64_t module_key, enum cpython_status found) {
    enum cpython_status absent = CPYTHON_ABSENT;
    if (!CAS(&python.status, &absent, CPYTHON_BEING_FOUND, RELAXED))
        return;
    python.module_key = module_key;
    STORE(&python.base, object->l_addr, RELAXED);
    STORE(&python.status, learn(object) ? found : CPYTHON_UNKNOWN, RELEASE);
}

const struct runtime *cpython_start(void) {
    const struct link_map *object = symbols_from(symbols_first_object(), "Py_GetVersion").object;
    if (!object)
        return NULL;
    find(object, 0, CPYTHON_AT_START);
    prefer_programs("PyCode_Type", &python.code_type, object->l_addr);
    prefer_programs("PyUnicode_Type", &python.string_type, object->l_addr);
    return cpython_status() == CPYTHON_AT_START ? &runtime : NULL;
}

enum cpython_status cpython_status(void) {
    return LOAD(&python.status, ACQUIRE); // pairs with find
}

const struct runtime *cpython_begin_in(struct runtime_walk *walk, const struct module *module) {
    static _Atomic uint64_t others[1 << OTHERS_BITS]; // keys of modules that have been looked at
    _Atomic uint64_t *other = &others[module->key >> (64 - OTHERS_BITS)];
    if (LOAD(other, RELAXED) != module->key && cpython_status() == CPYTHON_ABSENT) {
        if (symbols_entry(module->object, "Py_GetVersion"))
            find(module->object, module->key, CPYTHON_LOADED_LATER);
        STORE(other, module->key, RELAXED);
    }
    return cpython_status() == CPYTHON_LOADED_LATER && module->key == python.module_key &&
                   begin_at(walk, module->load_address)
               ? &runtime
               : NULL;
}
