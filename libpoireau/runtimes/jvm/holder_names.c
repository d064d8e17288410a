#include "holder_names.h"

#include "fields.h"

#include <ctype.h>

enum { MOST_FIELDS = 4 };

static void print_class(FILE *text, void *class) {
    char *signature = signature_of(class);
    for (const char *at = signature ? signature + 1 : ""; *at && !strchr(".;", *at); at++)
        (void)fputc(*at == '/' ? '.' : *at == '\n' ? ' ' : *at, text);
    give_back(signature);
}

// The threads of a pool differ only in their numbers, and count as one.
static void print_thread(FILE *text, void *thread) {
    struct {
        char *name;
        int32_t priority, is_daemon;
        void *group, *loader;
    } about = {0};
    JVMTI(GET_THREAD_INFO, void *, void *)(jvmti, thread, &about);
    for (const char *at = about.name ? about.name : ""; *at; at++)
        if (!isdigit((uint8_t)*at))
            (void)fputc(*at == '\n' ? ' ' : *at, text);
        else if (!isdigit((uint8_t)at[1]))
            (void)fputc('N', text);
    give_back(about.name);
}

static void print_field(FILE *text, struct interface *jni, const struct holder *owner,
                        int32_t field) {
    void *class = owner->kind == CLASS ? owner->object : class_of(jni, owner->object);
    char *name = fields_name(jni, &class, field);
    print_class(text, class);
    (void)fprintf(text, ".%.*s", name ? (int)strcspn(name, "\n") : 1, name ? name : "?");
    give_back(name);
}

static void print_fields(FILE *text, struct interface *jni, const struct holder *all,
                         uint32_t last) {
    uint32_t path[MOST_FIELDS], count = 0;
    for (uint32_t field = last; field && count < MOST_FIELDS; field = all[all[field].above].above)
        path[count++] = field;
    while (count--) {
        print_field(text, jni, &all[all[path[count]].above], all[path[count]].field);
        (void)fputs(count ? " > " : "", text);
    }
}

void holder_print(FILE *text, struct interface *jni, const struct holder *all, uint32_t number) {
    const struct holder *holder = &all[number];
    if (holder->kind == THREAD) {
        (void)fputs("thread ", text);
        print_thread(text, holder->object);
    } else if (holder->kind == LOADER) {
        (void)fputs("class loader ", text);
        print_class(text, class_of(jni, holder->object));
    } else if (holder->kind == NATIVE_CODE) {
        (void)fputs("a JNI global reference", text);
    } else if (holder->kind == CLASS) {
        (void)fputs("class ", text);
        print_class(text, holder->object);
    } else if (holder->kind == FIELD_OF_OWNER) {
        print_fields(text, jni, all, number);
    } else if (holder->above) {
        print_fields(text, jni, all, holder->above);
    } else {
        (void)fputs("an instance of ", text);
        print_class(text, class_of(jni, holder->object));
    }
}
