// libpoireau-java.so: a JVMTI agent that gives libpoireau.so the Java frames of a sample.
#include "methods.h"

#include <stdio.h>
#include <string.h>
#include <ucontext.h>

// Without either, the JVM starts all the same.
#pragma weak poireau_agent_interface
__attribute__((weak)) void AsyncGetCallTrace(struct call_trace *, int32_t most, const ucontext_t *);

// One more than a walk takes, so that it sees when a stack is cut.
enum { MOST_FRAMES = 129 };

struct interface *jvmti;
const struct agent_interface *library;

// Set while this is a Java thread. Asking the JVM could allocate its thread-local storage.
static THREAD_LOCAL void *thread_jni;
static atomic_bool is_running;

static bool begin(struct runtime_walk *walk) { return thread_jni && LOAD(&is_running, RELAXED); }

static bool is_named(const struct language_frame *frame, const char *name) {
    return frame->function.length == strlen(name) &&
           !memcmp(frame->function.start, name, frame->function.length);
}

static bool add_gap(struct runtime_walk *walk, const char *name) {
    return walk->add(walk,
                     &(struct language_frame){LANGUAGE_JAVA, 0, {name, (uint32_t)strlen(name)}});
}

static bool resume(struct runtime_walk *walk) {
    // Given no registers, HotSpot starts from the frame that it noted on leaving Java code, or
    // gives up. Given some it would guess, and that is where it skips callers or crashes.
    static const ucontext_t no_registers;
    struct call_frame calls[MOST_FRAMES];
    struct call_trace trace = {thread_jni, 0, calls};
    AsyncGetCallTrace(&trace, MOST_FRAMES, &no_registers);
    bool follows_first_frame = false; // of a virtual thread
    methods_begin_reading();
    for (int32_t i = 0; i < trace.count; i++) {
        char name[METHODS_LONGEST_NAME];
        struct language_frame frame = methods_describe(calls[i], name);
        const char *gap = NULL;
        // A virtual thread that has been parked gets its frames back only as it returns to them.
        if (is_named(&frame, "jdk.internal.vm.Continuation.enterSpecial"))
            gap = follows_first_frame ? NULL : "[callers left out]";
        else if (i > 0 && calls[i].position == POSITION_OF_NATIVE_METHOD)
            gap = "[native frames left out]";
        if ((gap && !add_gap(walk, gap)) || !walk->add(walk, &frame))
            break;
        follows_first_frame = is_named(&frame, "jdk.internal.vm.Continuation.enter");
    }
    methods_end_reading();
    return false;
}

static void on_thread_start(void *unused, struct interface *jni, void *thread) { thread_jni = jni; }

static void on_thread_end(void *unused, struct interface *jni, void *thread) { thread_jni = NULL; }

// AsyncGetCallTrace refuses to work unless someone listens for this.
static void on_class_load(void *unused, struct interface *jni, void *thread, void *class) {}

static void on_class_prepare(void *unused, struct interface *jni, void *thread, void *class) {
    SCOPED_OWN_WORK;
    methods_add_class(jni, class);
}

static void on_init(void *unused, struct interface *jni, void *thread) {
    SCOPED_OWN_WORK;
    void **classes = NULL;
    int32_t count = 0;
    if (JVMTI(GET_LOADED_CLASSES, int32_t *, void ***)(jvmti, &count, &classes))
        return;
    for (int32_t i = 0; i < count; i++)
        methods_add_class(jni, classes[i]);
    give_back(classes);
    thread_jni = jni;
    STORE(&is_running, true, RELAXED);
}

static void on_death(void *unused, struct interface *jni) { STORE(&is_running, false, RELAXED); }

static bool listen_to(struct interface *vm) {
    static const uint32_t capabilities[4] = {CAN_GET_SOURCE_FILE_NAME | CAN_GET_LINE_NUMBERS};
    // In the order of enum jvmti_event.
    static const void *const callbacks[] = {on_init, on_death,      on_thread_start, on_thread_end,
                                            NULL,    on_class_load, on_class_prepare};
    if (FUNCTION(int, vm, VM_GET_ENV, struct interface **, int32_t)(vm, &jvmti, JVMTI_VERSION) ||
        JVMTI(ADD_CAPABILITIES, const void *)(jvmti, capabilities) ||
        JVMTI(SET_EVENT_CALLBACKS, const void *, int32_t)(jvmti, callbacks, sizeof callbacks))
        return false;
    // Backwards, so that no frames are given unless every event is on.
    for (int event = CLASS_PREPARE; event >= VM_INIT; event--)
        if (callbacks[event - VM_INIT] &&
            JVMTI(SET_EVENT_NOTIFICATION_MODE, int, int, void *, ...)(jvmti, true, event, NULL))
            return false;
    return true;
}

EXPORT int Agent_OnLoad(struct interface *vm, char *options, void *reserved) {
    static const struct runtime java = {begin, resume, .enters_loader = true};
    if (library || !poireau_agent_interface) // the option may be given twice
        return 0;
    library = poireau_agent_interface(AGENT_INTERFACE);
    if (!library)
        return 0;
    SCOPED_OWN_WORK;
    if (library->add_runtime(&java) && (!AsyncGetCallTrace || !listen_to(vm)))
        (void)fputs("libpoireau: this JVM cannot give Java frames, so stacks are native only\n",
                    stderr);
    return 0;
}
