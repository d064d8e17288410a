// libpoireau-java.so: a JVMTI agent that gives libpoireau.so the Java frames of a native sample,
// and samples of the Java heap.
#include "../../base/symbols.h"
#include "heap.h"
#include "methods.h"

#include <link.h>
#include <stdio.h>
#include <ucontext.h>

// Without either, the JVM starts all the same.
#pragma weak poireau_agent_interface
__attribute__((weak)) void AsyncGetCallTrace(struct call_trace *, int32_t most, const ucontext_t *);

struct interface *vm, *jvmti;
const struct agent_interface *library;
const enum collected_heap own_heap = HEAP_JAVA;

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

// A thread that began before the agent was attached is first met here.
static void on_allocation(void *unused, struct interface *jni, void *thread, void *object,
                          void *class, int64_t size) {
    thread_jni = jni;
    heap_add(jni, object, size);
}

static void on_init(void *unused, struct interface *jni, void *thread) {
    SCOPED_OWN_WORK;
    void **classes = NULL;
    int32_t count = 0;
    if (JVMTI(GET_LOADED_CLASSES, int32_t *, void ***)(jvmti, &count, &classes))
        return;
    for (int32_t i = 0; i < count; i++) {
        methods_add_class(jni, classes[i]);
        drop_local(jni, classes[i]);
    }
    give_back(classes);
    thread_jni = jni;
    STORE(&is_running, true, RELAXED);
    heap_start(jni);
}

static void on_death(void *unused, struct interface *jni) {
    STORE(&is_running, false, RELAXED);
    heap_stop();
}

static bool listen_to_events(void) {
    static const void *const callbacks[] = {
        on_init,
        [VM_DEATH - VM_INIT] = on_death,
        [THREAD_START - VM_INIT] = on_thread_start,
        [THREAD_END - VM_INIT] = on_thread_end,
        [CLASS_LOAD - VM_INIT] = on_class_load,
        [CLASS_PREPARE - VM_INIT] = on_class_prepare,
        [RESOURCE_EXHAUSTED - VM_INIT] = heap_on_exhaustion,
        [GARBAGE_COLLECTION_START - VM_INIT] = heap_on_pause_start,
        [GARBAGE_COLLECTION_FINISH - VM_INIT] = heap_on_pause_finish,
        [SAMPLED_OBJECT_ALLOC - VM_INIT] = on_allocation,
    };
    if (FUNCTION(int, vm, VM_GET_ENV, struct interface **, int32_t)(vm, &jvmti, JVMTI_VERSION) ||
        add_capabilities(jvmti, CAN_GET_SOURCE_FILE_NAME | CAN_GET_LINE_NUMBERS) ||
        JVMTI(SET_EVENT_CALLBACKS, const void *, int32_t)(jvmti, callbacks, sizeof callbacks))
        return false;
    // Backwards, so that no frames are given unless every event is on.
    for (int event = CLASS_PREPARE; event >= VM_INIT; event--)
        if (callbacks[event - VM_INIT] && enable_event(event))
            return false;
    return true;
}

static bool start(struct interface *machine, __typeof__(&poireau_agent_interface) get_interface) {
    static const struct runtime java = {begin, resume, .enters_loader = true};
    if (library || !get_interface || !(library = get_interface(AGENT_INTERFACE)))
        return false; // the option may be given twice
    SCOPED_OWN_WORK;
    vm = machine;
    bool has_languages = library->add_runtime(&java);
    if (has_languages && AsyncGetCallTrace && listen_to_events())
        return true;
    library->show_status(HEAP_JAVA, has_languages ? HEAP_UNSUPPORTED : HEAP_TURNED_OFF);
    if (has_languages)
        (void)fputs("libpoireau: this JVM cannot give Java frames, so stacks are native only\n",
                    stderr);
    return false;
}

EXPORT int Agent_OnLoad(struct interface *machine, char *options, void *reserved) {
    start(machine, poireau_agent_interface);
    return 0;
}

// An attached library is outside the global scope. The loader's list is locked during this call.
static int find_library(struct dl_phdr_info *object, size_t size, void *found) {
    *(void **)found = symbols_from(symbols_first_object(), "poireau_agent_interface").address;
    return true;
}

EXPORT int Agent_OnAttach(struct interface *machine, char *options, void *reserved) {
    __typeof__(&poireau_agent_interface) get_interface = NULL;
    dl_iterate_phdr(find_library, &get_interface);
    struct interface *jni = NULL;
    if (!FUNCTION(int, machine, VM_GET_ENV, void *, int32_t)(machine, &jni, JNI_VERSION) &&
        start(machine, get_interface))
        on_init(NULL, jni, NULL);
    return !library;
}
