#include "methods.h"

#include "../../base/base.h"

#include <string.h>
#include <sys/mman.h>

// Records stay when a class is unloaded, so a JVM that makes classes for ever must meet a limit.
#define ROOM (64 * MIB)
enum { BUCKET_BITS = 16 };

struct line {
    uint16_t start, number;
};

struct method {
    const struct method *next;
    const void *id;
    const char *class, *file, *name;
    size_t line_count;
    struct line lines[];
};

static _Atomic(const struct method *) buckets[1 << BUCKET_BITS];
static char *room; // not from malloc, where it would look like the program's leak
static _Atomic size_t used;

bool methods_start(void) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    room = mmap(NULL, ROOM, PROT_READ | PROT_WRITE, flags, -1, 0);
    return room != MAP_FAILED;
}

// Zeroed, or NULL.
static void *take(size_t length) {
    size_t start = ADD(&used, round_up(length, sizeof(void *)), RELAXED);
    return start + length <= ROOM ? room + start : NULL;
}

static char *joined(const char *first, size_t first_length, const char *second) {
    char *text = take(first_length + strlen(second) + 1);
    if (text)
        memcpy(mempcpy(text, first, first_length), second, strlen(second) + 1);
    return text;
}

static _Atomic(const struct method *) *bucket_of(const void *id) {
    return &buckets[(uintptr_t)id * GOLDEN >> (64 - BUCKET_BITS)];
}

static void give_back(struct interface *jvmti, void *memory) {
    if (memory)
        FUNCTION(jvmti, DEALLOCATE, void *)(jvmti, memory);
}

static void add_method(struct interface *jvmti, void *id, const char *class, const char *file) {
    char *name = NULL;
    if (FUNCTION(jvmti, GET_METHOD_NAME, void *, char **, char **, char **)(jvmti, id, &name, NULL,
                                                                            NULL))
        return;
    struct line_entry *lines = NULL;
    int32_t count = 0;
    if (FUNCTION(jvmti, GET_LINE_NUMBER_TABLE, void *, int32_t *,
                 struct line_entry **)(jvmti, id, &count, &lines))
        count = 0;
    const char *copy = joined("", 0, name);
    struct method *method = take(sizeof *method + count * sizeof *method->lines);
    if (copy && method) {
        *method = (struct method){LOAD(bucket_of(id), RELAXED), id, class, file, copy, count};
        for (int32_t i = 0; i < count; i++)
            method->lines[i] = (struct line){(uint16_t)lines[i].start, (uint16_t)lines[i].line};
        while (!REPLACE(bucket_of(id), &method->next, method, RELEASE)) {
        }
    }
    give_back(jvmti, lines);
    give_back(jvmti, name);
}

// A signature is "Lpackage/Class;". A hidden class's has a dot and an address before the semicolon.
static void add_methods(struct interface *jvmti, void *class, const char *signature,
                        const char *source) {
    char *name = joined(signature + 1, strcspn(signature + 1, ".;"), "");
    if (!name)
        return;
    const char *slash = strrchr(name, '/');
    const char *file = source ? joined(name, slash ? slash + 1 - name : 0, source) : "";
    for (char *at = name; (at = strchr(at, '/'));)
        *at = '.';
    void **ids = NULL;
    int32_t count = 0;
    // This also makes the ids, without which AsyncGetCallTrace cannot name a method.
    if (!file ||
        FUNCTION(jvmti, GET_CLASS_METHODS, void *, int32_t *, void ***)(jvmti, class, &count, &ids))
        return;
    for (int32_t i = 0; i < count; i++)
        add_method(jvmti, ids[i], name, file);
    give_back(jvmti, ids);
}

void methods_add_class(struct interface *jvmti, void *class) {
    char *signature = NULL, *source = NULL;
    if (FUNCTION(jvmti, GET_CLASS_SIGNATURE, void *, char **, char **)(jvmti, class, &signature,
                                                                       NULL))
        return;
    FUNCTION(jvmti, GET_SOURCE_FILE_NAME, void *, char **)(jvmti, class, &source);
    if (*signature == 'L')
        add_methods(jvmti, class, signature, source);
    give_back(jvmti, source);
    give_back(jvmti, signature);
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
    while (*text && length < METHODS_LONGEST_NAME)
        name[length++] = *text++;
    return length;
}

struct language_frame methods_describe(struct call_frame call, char name[METHODS_LONGEST_NAME]) {
    const struct method *method = LOAD(bucket_of(call.method), ACQUIRE); // pairs with add_method
    while (method && method->id != call.method)
        method = method->next;
    if (!method)
        return (struct language_frame){LANGUAGE_JAVA};
    uint32_t length = append(name, 0, method->class);
    length = append(name, append(name, length, "."), method->name);
    return (struct language_frame){LANGUAGE_JAVA,
                                   line_at(method, call.position),
                                   {name, length},
                                   {method->file, (uint32_t)strlen(method->file)}};
}
