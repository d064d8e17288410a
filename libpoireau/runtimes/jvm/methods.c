#include "methods.h"

// AsyncGetCallTrace names only methods that have an id, and HotSpot never frees an id. So once the
// ids of unloaded classes have cost this much, classes that can be unloaded get none from us.
#define MOST_WASTED (4 * MIB)
enum { WASTE_PER_CLASS = 128, WASTE_PER_METHOD = 8 };

enum { BUCKET_BITS = 16, FEWEST_BETWEEN_SWEEPS = 256 };

struct line {
    uint16_t start, number;
};

struct method {
    _Atomic(struct method *) next; // in its bucket
    struct method *sibling;
    const void *id;
    const struct class *class;
    uint32_t line_count;
    struct line lines[]; // then its name
};

struct class {
    struct class *next;
    void *weak; // NULL if it is never unloaded
    struct method *methods;
    const char *file;
    char name[]; // then its file
};

// Any thread adds at the head of a list. Only the one that holds `is_sweeping` removes.
static _Atomic(struct method *) buckets[1 << BUCKET_BITS];
static _Atomic(struct class *) unloadable;
static _Atomic long until_sweep = FEWEST_BETWEEN_SWEEPS;
static _Atomic size_t wasted, readers;
static atomic_bool is_sweeping;
static struct class *retired; // out of the buckets, but perhaps still being read

// Both pair with the look at `readers` in methods_sweep_if_due.
void methods_begin_reading(void) { ADD(&readers, 1, ACQUIRE); }

void methods_end_reading(void) { SUBTRACT(&readers, 1, RELEASE); }

static _Atomic(struct method *) *bucket_of(const void *id) {
    return &buckets[(uintptr_t)id * GOLDEN >> (64 - BUCKET_BITS)];
}

static const struct method *find(const void *id) {
    const struct method *method = LOAD(bucket_of(id), ACQUIRE); // pairs with add_method
    while (method && method->id != id)
        method = LOAD(&method->next, ACQUIRE);
    return method;
}

static void unlink_method(struct method *method) {
    struct method *before = method, *after = LOAD(&method->next, RELAXED);
    if (CAS(bucket_of(method->id), &before, after, ACQUIRE_RELEASE))
        return;
    while (LOAD(&before->next, RELAXED) != method)
        before = LOAD(&before->next, RELAXED);
    STORE(&before->next, after, RELEASE);
}

static void watch(struct class *class) {
    class->next = LOAD(&unloadable, RELAXED);
    while (!CAS(&unloadable, &class->next, class, RELEASE)) {
    }
}

static void retire(struct interface *jni, struct class *class) {
    weak_destroy(jni, class->weak);
    ADD(&wasted, WASTE_PER_CLASS, RELAXED);
    for (struct method *method = class->methods; method; method = method->sibling) {
        unlink_method(method);
        ADD(&wasted, WASTE_PER_METHOD, RELAXED);
    }
    class->next = retired;
    retired = class;
}

static void free_retired(void) {
    for (struct class *class; (class = retired); own_free(class)) {
        retired = class->next;
        for (struct method *method; (method = class->methods); own_free(method))
            class->methods = method->sibling;
    }
}

void methods_sweep_if_due(struct interface *jni) {
    // The exchange pairs with the store below.
    if (LOAD(&until_sweep, RELAXED) > 0 || EXCHANGE(&is_sweeping, true, ACQUIRE))
        return;
    long kept = 0;
    for (struct class *class = EXCHANGE(&unloadable, NULL, ACQUIRE), *next; class; class = next) {
        next = class->next;
        if (weak_is_dead(jni, class->weak)) {
            retire(jni, class);
        } else {
            watch(class);
            kept++;
        }
    }
    if (ADD(&readers, 0, ACQUIRE_RELEASE) == 0) // so a later reader sees them unlinked
        free_retired();
    STORE(&until_sweep, FEWEST_BETWEEN_SWEEPS + kept / 4, RELAXED);
    STORE(&is_sweeping, false, RELEASE);
}

static void add_method(struct class *class, const void *id) {
    char *name = NULL;
    if (JVMTI(GET_METHOD_NAME, const void *, char **, char **, char **)(jvmti, id, &name, 0, 0))
        return;
    struct line_entry *lines = NULL;
    int32_t count = 0;
    if (JVMTI(GET_LINE_NUMBER_TABLE, const void *, int32_t *, void *)(jvmti, id, &count, &lines))
        count = 0;
    struct method *method =
        own_allocate(sizeof *method + count * sizeof(struct line) + strlen(name) + 1);
    if (method) {
        *method = (struct method){NULL, class->methods, id, class, count};
        for (int32_t i = 0; i < count; i++)
            method->lines[i] = (struct line){(uint16_t)lines[i].start, (uint16_t)lines[i].line};
        memcpy(method->lines + count, name, strlen(name) + 1);
        class->methods = method;
        struct method *first = LOAD(bucket_of(id), RELAXED);
        do
            STORE(&method->next, first, RELAXED);
        while (!CAS(bucket_of(id), &first, method, RELEASE));
    }
    give_back(lines);
    give_back(name);
}

// A signature is "Lpackage/Class;". A hidden class's has a dot and an address before the semicolon.
static struct class *create_class(void *handle, const char *signature) {
    char *source = NULL;
    JVMTI(GET_SOURCE_FILE_NAME, void *, char **)(jvmti, handle, &source);
    size_t length = strcspn(++signature, ".;");
    struct class *class =
        own_allocate(sizeof *class + 2 * length + (source ? strlen(source) : 0) + 2);
    if (class) {
        char *file = (char *)mempcpy(class->name, signature, length) + 1;
        const char *slash = strrchr(class->name, '/');
        if (source)
            memcpy(mempcpy(file, signature, slash ? slash + 1 - class->name : 0), source,
                   strlen(source) + 1);
        for (char *at = class->name; (at = strchr(at, '/'));)
            *at = '.';
        class->file = file;
    }
    give_back(source);
    return class;
}

// The JDK's own loaders keep their classes, but for hidden ones. Those have "/0x" before JDK 15.
static bool can_be_unloaded(struct interface *jni, void *class, const char *signature) {
    static const char built_in[] = "Ljdk/internal/loader/ClassLoaders$";
    if (strchr(signature, '.') || strstr(signature, "/0x"))
        return true;
    void *loader = NULL;
    if (JVMTI(GET_CLASS_LOADER, void *, void **)(jvmti, class, &loader) || !loader)
        return false;
    void *kind = class_of(jni, loader);
    char *name = signature_of(kind);
    bool is_built_in = name && !strncmp(name, built_in, strlen(built_in));
    give_back(name);
    drop_local(jni, kind);
    drop_local(jni, loader);
    return !is_built_in;
}

static void add_methods(struct interface *jni, void *handle, const char *signature,
                        const void *const *ids, int32_t count, bool is_unloadable) {
    struct class *class = create_class(handle, signature);
    if (!class)
        return;
    for (int32_t i = 0; i < count; i++)
        add_method(class, ids[i]);
    if (is_unloadable && (class->weak = weak_create(jni, handle))) {
        watch(class);
        SUBTRACT(&until_sweep, 1, RELAXED);
    }
}

void methods_add_class(struct interface *jni, void *class) {
    char *signature = signature_of(class);
    if (signature && *signature == 'L') {
        bool is_unloadable = can_be_unloaded(jni, class, signature);
        const void **ids = NULL;
        int32_t count = 0;
        // This makes the ids.
        if ((!is_unloadable || LOAD(&wasted, RELAXED) < MOST_WASTED) &&
            !JVMTI(GET_CLASS_METHODS, void *, int32_t *, void *)(jvmti, class, &count, &ids))
            add_methods(jni, class, signature, ids, count, is_unloadable);
        give_back(ids);
    }
    give_back(signature);
    methods_sweep_if_due(jni);
}

void methods_add_if_unknown(struct interface *jni, const void *id) {
    void *class = NULL;
    if (find(id) || JVMTI(GET_METHOD_DECLARING_CLASS, const void *, void **)(jvmti, id, &class))
        return;
    char *signature = signature_of(class);
    if (signature)
        add_methods(jni, class, signature, &id, 1, can_be_unloaded(jni, class, signature));
    give_back(signature);
    drop_local(jni, class);
}

// The table is in no set order.
static uint32_t line_at(const struct method *method, int32_t position) {
    struct line best = {0};
    for (size_t i = 0; i < method->line_count; i++)
        if (method->lines[i].start <= position && method->lines[i].start >= best.start)
            best = method->lines[i];
    return best.number;
}

static uint32_t append(char *name, uint32_t length, const char *text) {
    size_t more = strnlen(text, METHODS_LONGEST_NAME - length);
    memcpy(name + length, text, more);
    return length + (uint32_t)more;
}

struct language_frame methods_describe(struct call_frame call, char name[METHODS_LONGEST_NAME]) {
    const struct method *method = find(call.method);
    if (!method)
        return (struct language_frame){LANGUAGE_JAVA};
    const struct class *class = method->class;
    uint32_t length = append(name, append(name, 0, class->name), ".");
    length = append(name, length, (const char *)(method->lines + method->line_count));
    return (struct language_frame){LANGUAGE_JAVA,
                                   line_at(method, call.position),
                                   {name, length},
                                   {class->file, (uint32_t)strlen(class->file)}};
}
