// To tag every object would take more memory than the heap. Only classes, holders and samples are
// tagged. HotSpot walks depth first, and no holder is entered from inside another, so whatever it
// meets belongs to the last holder that it entered.
// A service keeps its state in singletons, such as beans and managers, as much as in classes. So
// both are owners: the value of each of their fields is a holder.
#include "holders.h"

#include "fields.h"
#include "holder_names.h"

enum reference_kind { FIELD = 2, STATIC_FIELD = 8, JNI_GLOBAL = 21, STACK_LOCAL = 24 };
enum {
    VISIT = 0x100,
    ABORT = 0x8000,
    STEPS_PER_LOOK = 4096,
    MOST_HOLDERS = 1 << 20,
    MOST_SINGLETONS = 3, // of one class
    LOCALS_PER_NAME = 1024
};

union tag {
    int64_t word;
    struct {
        uint32_t sample;      // counted from 1
        uint32_t holder : 31; // likewise
        uint32_t is_owner : 1;
    };
};

union reference {
    int32_t field;
    union tag thread;
};

struct search {
    struct interface *jni, *tags;
    struct holder *holders; // the first is unused
    uint32_t holder_count, sample_count, named, current, native_code;
    uint64_t longest_pause, deadline, steps;
    uint32_t *held_by; // for each sample
    enum { MARKING_FIELDS, FROM_HOLDERS, FROM_ROOTS } pass;
};

static uint32_t add_holder(struct search *search, struct holder holder) {
    if (search->holder_count + 1 == MOST_HOLDERS)
        return 0;
    search->holders[++search->holder_count] = holder;
    return search->holder_count;
}

static bool is_late(struct search *search) {
    return ++search->steps % STEPS_PER_LOOK == 0 && time_now() > search->deadline;
}

static void assign(struct search *search, union tag object, uint32_t holder) {
    if (object.sample && holder && !search->held_by[object.sample]) {
        search->held_by[object.sample] = holder;
        search->named++;
    }
}

static bool is_field_of(const struct holder *owner, enum reference_kind kind) {
    return kind == (owner->kind == CLASS ? STATIC_FIELD : FIELD);
}

static bool lies_below(const struct search *search, uint32_t holder, uint32_t other) {
    while (holder && holder != other)
        holder = search->holders[holder].above;
    return holder;
}

static int32_t mark_field(struct search *search, enum reference_kind kind,
                          const union reference *how, union tag *object, union tag referrer) {
    if (!referrer.is_owner || !is_field_of(&search->holders[referrer.holder], kind))
        return !referrer.word && object->is_owner ? VISIT : 0;
    struct holder field = {FIELD_OF_OWNER, how->field, .above = referrer.holder};
    struct holder *value = &search->holders[object->holder];
    if (!object->holder) {
        object->holder = add_holder(search, field);
        assign(search, *object, object->holder);
    } else if (value->kind == SINGLETON && !value->above &&
               !lies_below(search, referrer.holder, object->holder)) {
        value->above = add_holder(search, field);
    }
    return 0;
}

static int32_t follow_root(struct search *search, enum reference_kind kind,
                           const union reference *how, union tag *object) {
    uint32_t holder = kind == STACK_LOCAL  ? how->thread.holder
                      : kind == JNI_GLOBAL ? search->native_code
                                           : 0;
    if (object->holder || !holder)
        return 0;
    object->holder = holder;
    assign(search, *object, holder);
    return VISIT;
}

static int32_t follow(enum reference_kind kind, const union reference *how, union tag class,
                      union tag referrers_class, int64_t size, union tag *object,
                      const union tag *referrer, int32_t length, struct search *search) {
    if (is_late(search))
        return ABORT;
    if (!referrer)
        return follow_root(search, kind, how, object);
    if (search->pass == MARKING_FIELDS)
        return mark_field(search, kind, how, object, *referrer);
    if (referrer->is_owner) {
        const struct holder *value = &search->holders[object->holder];
        return value->kind == FIELD_OF_OWNER && value->above == referrer->holder ? VISIT : 0;
    }
    if (referrer->holder)
        search->current = referrer->holder;
    if (!search->current) { // this is the array that the walk began with
        assign(search, *object, object->holder);
        return VISIT;
    }
    if (object->holder ||
        (kind == FIELD && search->holders[referrers_class.holder].field == how->field + 1))
        return 0;
    assign(search, *object, search->current);
    return VISIT;
}

static void walk(struct search *search, int pass, void *start) {
    const void *const callbacks[16] = {[1] = follow};
    if (time_now() > search->deadline)
        return;
    search->pass = pass;
    search->current = 0;
    (void)FUNCTION(int, search->tags, FOLLOW_REFERENCES, int32_t, void *, void *, const void *,
                   void *)(search->tags, 0, NULL, start, callbacks, search);
}

static union tag tag_of(const struct search *search, void *object) {
    union tag tag = {0};
    (void)FUNCTION(int, search->tags, GET_TAG, void *, union tag *)(search->tags, object, &tag);
    return tag;
}

static void set_tag(const struct search *search, void *object, union tag tag) {
    (void)FUNCTION(int, search->tags, SET_TAG, void *, int64_t)(search->tags, object, tag.word);
}

static bool tag_holder(struct search *search, struct holder holder) {
    union tag tag = tag_of(search, holder.object);
    if (tag.holder || !(tag.holder = add_holder(search, holder)))
        return false;
    tag.is_owner = holder.kind == CLASS || holder.kind == SINGLETON;
    set_tag(search, holder.object, tag);
    return true;
}

static bool extends(struct interface *jni, void *class, void *above) {
    return FUNCTION(uint8_t, jni, IS_ASSIGNABLE_FROM, void *, void *)(jni, class, above);
}

// Not an array, nor a hidden class such as a lambda's, whose fields have no useful names.
static bool is_plain(void *class) {
    char *signature = signature_of(class);
    bool result = signature && signature[0] == 'L' && !strstr(signature, "$$Lambda");
    give_back(signature);
    return result;
}

// A soft reference does keep its object. The referent is the first field of Reference.
static void tag_classes(struct search *search, void **classes, int32_t count) {
    struct interface *jni = search->jni;
    void *reference = find_class(jni, "java/lang/ref/Reference");
    void *soft = reference ? find_class(jni, "java/lang/ref/SoftReference") : NULL;
    for (int32_t i = 0; soft && i < count; i++) {
        int32_t referent = 0;
        if (extends(jni, classes[i], reference) && !extends(jni, classes[i], soft) &&
            begin_locals(jni, LOCALS_PER_NAME)) {
            referent = 1 + fields_of_interfaces(jni, classes[i]);
            end_locals(jni);
        }
        void *loader = NULL; // the JDK's own classes have none
        (void)JVMTI(GET_CLASS_LOADER, void *, void **)(jvmti, classes[i], &loader);
        bool may_own = loader && !referent && is_plain(classes[i]);
        tag_holder(search, (struct holder){CLASS, referent, classes[i], .instances = may_own});
        if (loader && !tag_holder(search, (struct holder){LOADER, 0, loader}))
            drop_local(jni, loader);
    }
}

static const union tag AMONG_THE_FIRST = {.is_owner = true};

static int32_t count_instance(union tag class, int64_t size, union tag *object, int32_t length,
                              struct search *search) {
    uint32_t *instances = &search->holders[class.holder].instances;
    if (*instances && (*instances)++ <= MOST_SINGLETONS && !object->word)
        *object = AMONG_THE_FIRST;
    return is_late(search) ? ABORT : 0;
}

// The collection that came just before has left only live ones.
static void tag_singletons(struct search *search) {
    const void *const callbacks[16] = {count_instance};
    (void)FUNCTION(int, search->tags, ITERATE_THROUGH_HEAP, int32_t, void *, const void *,
                   void *)(search->tags, 0, NULL, callbacks, search);
    void **found = NULL;
    int32_t count = 0;
    if (FUNCTION(int, search->tags, GET_OBJECTS_WITH_TAGS, int32_t, const void *, int32_t *,
                 void ***, void *)(search->tags, 1, &AMONG_THE_FIRST, &count, &found, NULL))
        return;
    for (int32_t i = 0; i < count; i++) {
        void *class = class_of(search->jni, found[i]);
        set_tag(search, found[i], (union tag){0});
        if (search->holders[tag_of(search, class).holder].instances <= 1 + MOST_SINGLETONS)
            tag_holder(search, (struct holder){SINGLETON, 0, found[i]});
        drop_local(search->jni, class);
    }
    give_back(found);
}

// Returns an array of the holders. The walk takes the last first, so static fields have first
// claim, and then singletons' fields.
static void *tag_holders(struct search *search) {
    struct interface *jni = search->jni;
    void **all = NULL;
    int32_t count = 0;
    if (JVMTI(GET_ALL_THREADS, int32_t *, void ***)(jvmti, &count, &all))
        return NULL;
    for (int32_t i = 0; i < count; i++)
        tag_holder(search, (struct holder){THREAD, 0, all[i]});
    give_back(all);
    if (JVMTI(GET_LOADED_CLASSES, int32_t *, void ***)(jvmti, &count, &all))
        return NULL;
    tag_classes(search, all, count);
    give_back(all);
    tag_singletons(search);
    void *object = find_class(jni, "java/lang/Object");
    void *array = object ? FUNCTION(void *, jni, NEW_OBJECT_ARRAY, uint32_t, void *,
                                    void *)(jni, search->holder_count, object, NULL)
                         : NULL;
    uint32_t first = 0, last = search->holder_count;
    for (uint32_t i = 1; array && i <= search->holder_count; i++) {
        const struct holder *holder = &search->holders[i];
        uint32_t place = holder->kind == CLASS ? --last : first++;
        (void)FUNCTION(void, jni, SET_OBJECT_ARRAY_ELEMENT, void *, uint32_t,
                       void *)(jni, array, place, holder->object);
    }
    search->native_code = add_holder(search, (struct holder){NATIVE_CODE});
    return array;
}

static void tag_samples(struct search *search, const struct object *objects) {
    struct interface *jni = search->jni;
    for (uint32_t number = 1; objects; objects = objects->next, number++) {
        void *object = FUNCTION(void *, jni, NEW_LOCAL_REF, void *)(jni, objects->weak);
        if (object) {
            union tag tag = tag_of(search, object);
            tag.sample = number;
            set_tag(search, object, tag);
            drop_local(jni, object);
        }
    }
}

static char *describe(const struct search *search, const struct object *objects, size_t *length) {
    char *result = NULL;
    FILE *text = open_memstream(&result, length);
    if (!text)
        return NULL;
    for (uint32_t number = 1; objects; objects = objects->next, number++) {
        if (search->held_by[number] && begin_locals(search->jni, LOCALS_PER_NAME)) {
            (void)fprintf(text, "%llu ", (unsigned long long)library->sample_id(objects->sample));
            holder_print(text, search->jni, search->holders, search->held_by[number]);
            (void)fputc('\n', text);
            end_locals(search->jni);
        }
    }
    (void)fclose(text);
    return result;
}

static char *search_heap(struct search *search, const struct object *objects, size_t *length) {
    search->deadline = time_now() + search->longest_pause;
    void *holders = tag_holders(search);
    if (!holders)
        return NULL;
    tag_samples(search, objects);
    walk(search, MARKING_FIELDS, holders);
    walk(search, FROM_HOLDERS, holders);
    // This pause can be as long again, so it is only for a heap that local variables hold much of.
    if (search->named < search->sample_count - search->sample_count / 20)
        walk(search, FROM_ROOTS, NULL);
    return describe(search, objects, length);
}

char *holders_find(struct interface *jni, const struct object *objects, uint64_t longest_pause,
                   size_t *length) {
    struct search search = {jni, .longest_pause = longest_pause};
    for (const struct object *object = objects; object; object = object->next)
        search.sample_count++;
    // The tags go with this environment.
    if (FUNCTION(int, vm, VM_GET_ENV, void *, int32_t)(vm, &search.tags, JVMTI_VERSION))
        return NULL;
    search.holders = calloc(MOST_HOLDERS, sizeof *search.holders);
    search.held_by = calloc(search.sample_count + 1, sizeof *search.held_by);
    char *text = NULL;
    if (search.holders && search.held_by && !add_capabilities(search.tags, CAN_TAG_OBJECTS) &&
        begin_locals(jni, LOCALS_PER_NAME)) {
        text = search_heap(&search, objects, length);
        end_locals(jni);
    }
    free(search.held_by);
    free(search.holders);
    FUNCTION(int, search.tags, DISPOSE_ENVIRONMENT)(search.tags);
    return text;
}
