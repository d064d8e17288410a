// libpoireau_ruby.so: a Ruby extension that gives libpoireau.so the Ruby frames of a sample.
//
// Ruby's stack cannot be read while the interpreter starts or shuts down. An extension is loaded
// after the one, and can ask to be told of the other.
#include "../../base/base.h"
#include "../runtime.h"

#include <stdio.h>
#include <string.h>

// The little of Ruby's interface that is used, so that building needs no Ruby. All of it is weak,
// so that any Ruby can load this file, with or without libpoireau.so.
#pragma weak poireau_add_runtime
#define WEAK __attribute__((weak))
typedef uintptr_t VALUE;
WEAK extern const int ruby_api_version[3];
WEAK int ruby_thread_has_gvl_p(void);
WEAK int rb_during_gc(void);
WEAK int rb_profile_frames(int first, int most, VALUE *frames, int *lines);
WEAK VALUE rb_profile_frame_path(VALUE frame);
WEAK VALUE rb_profile_frame_base_label(VALUE frame); // the qualified names would allocate
WEAK const char *rb_sourcefile(void);
WEAK int rb_sourceline(void);
WEAK char *rb_string_value_ptr(volatile VALUE *string);
WEAK void rb_set_end_proc(void (*function)(VALUE), VALUE argument);

enum { OLDEST = 301, NEWEST = 400, LARGEST_NIL = 8 }; // versions are 100 * major + minor
// More than a walk takes, so that it sees when a stack is cut, though C methods are left out.
enum { MOST_FRAMES = 256 };

static atomic_bool is_running;

static bool begin(struct runtime_walk *walk) {
    return LOAD(&is_running, RELAXED) && ruby_thread_has_gvl_p() && !rb_during_gc();
}

static const char *characters(VALUE string) {
    return string > LARGEST_NIL ? rb_string_value_ptr(&string) : NULL;
}

static struct language_text text_of(const char *text) {
    return (struct language_text){text, text ? (uint32_t)strlen(text) : 0};
}

static bool resume(struct runtime_walk *walk) {
    VALUE frames[MOST_FRAMES];
    int lines[MOST_FRAMES];
    int count = rb_profile_frames(0, MOST_FRAMES, frames, lines);
    bool is_innermost = true;
    for (int i = 0; i < count; i++) {
        const char *file = characters(rb_profile_frame_path(frames[i]));
        uint32_t line = lines[i] > 0 ? (uint32_t)lines[i] : 0;
        // A C method, whose name could only be had under a lock; or the filler at a stack's bottom.
        if (!file || (!line && !is_innermost))
            continue;
        // Code that a method evaluates is reported with the method's file, but its own line. Only
        // the innermost frame can be asked for the true file.
        if (is_innermost && line && rb_sourceline() == lines[i])
            file = rb_sourcefile();
        is_innermost = false;
        const char *name = characters(rb_profile_frame_base_label(frames[i]));
        if (!walk->add(walk,
                       &(struct language_frame){LANGUAGE_RUBY, line, text_of(name), text_of(file)}))
            break;
    }
    return false;
}

// Ruby runs these last to first, so the program's own at_exit blocks still have frames.
static void on_end(VALUE unused) { STORE(&is_running, false, RELAXED); }

EXPORT void Init_libpoireau_ruby(void) {
    static const struct runtime ruby = {begin, resume, .enters_loader = true};
    if (!poireau_add_runtime || !poireau_add_runtime(RUNTIME_INTERFACE, &ruby))
        return;
    int version = ruby_api_version ? 100 * ruby_api_version[0] + ruby_api_version[1] : 0;
    if (version < OLDEST || version > NEWEST) {
        (void)fputs("libpoireau: only Ruby 3.1 to 4.0 gives frames, so stacks are native only\n",
                    stderr);
        return;
    }
    rb_set_end_proc(on_end, 0);
    STORE(&is_running, true, RELAXED);
}
