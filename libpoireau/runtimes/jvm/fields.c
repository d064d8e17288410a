#include "fields.h"

enum { MOST_INTERFACES = 256 };

struct interfaces {
    int32_t count;
    void *all[MOST_INTERFACES];
};

static void *superclass_of(struct interface *jni, void *class) {
    return FUNCTION(void *, jni, GET_SUPERCLASS, void *)(jni, class);
}

static int32_t declared_by(void *class, void ***fields) {
    int32_t count = 0;
    return JVMTI(GET_CLASS_FIELDS, void *, int32_t *, void ***)(jvmti, class, &count, fields)
               ? 0
               : count;
}

static int32_t count_of(void *class) {
    void **fields = NULL;
    int32_t count = declared_by(class, &fields);
    give_back(fields);
    return count;
}

static void add_interfaces(struct interface *jni, void *class, struct interfaces *found) {
    void **direct = NULL;
    int32_t count = 0;
    if (JVMTI(GET_IMPLEMENTED_INTERFACES, void *, int32_t *, void *)(jvmti, class, &count, &direct))
        return;
    for (int32_t i = 0; i < count && found->count < MOST_INTERFACES; i++) {
        bool is_known = false;
        for (int32_t n = 0; n < found->count; n++)
            is_known |= FUNCTION(uint8_t, jni, IS_SAME_OBJECT, void *, void *)(jni, found->all[n],
                                                                               direct[i]);
        if (!is_known)
            found->all[found->count++] = direct[i];
    }
    give_back(direct);
}

int32_t fields_of_interfaces(struct interface *jni, void *class) {
    struct interfaces found = {0};
    for (; class; class = superclass_of(jni, class))
        add_interfaces(jni, class, &found);
    int32_t count = 0;
    for (int32_t i = 0; i < found.count; i++) {
        add_interfaces(jni, found.all[i], &found);
        count += count_of(found.all[i]);
    }
    return count;
}

char *fields_name(struct interface *jni, void **class, int32_t number) {
    number -= fields_of_interfaces(jni, *class);
    for (void *above = *class; (above = superclass_of(jni, above));)
        number -= count_of(above);
    for (void *above; number < 0 && (above = superclass_of(jni, *class));)
        number += count_of(*class = above);
    void **fields = NULL;
    char *name = NULL;
    if (number >= 0 && number < declared_by(*class, &fields))
        (void)JVMTI(GET_FIELD_NAME, void *, void *, char **, char **,
                    char **)(jvmti, *class, fields[number], &name, NULL, NULL);
    give_back(fields);
    return name;
}
