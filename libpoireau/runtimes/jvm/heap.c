#include "heap.h"

#include "canary.h"
#include "holders.h"
#include "methods.h"

#include <semaphore.h>

#define FIRST_PERIOD (512 * KIB) // HotSpot's own, by which threads have drawn their first gaps
#define LONGEST_CHARGE (MILLISECOND / 4) // a longer sample was probably preempted
// A program that dies of a full heap drops its objects on the way out. The ledger keeps them.
#define STILL_AFTER_EXHAUSTION (5 * SECOND)
// -XX:+ExitOnOutOfMemoryError sends no event, not even that of the JVM's death as System.exit does.
enum { STATUS_OF_EXIT_ON_OUT_OF_MEMORY = 3 };
enum { REST_PER_SWEEP = 2000 }; // so sweeps after minor collections take 0.05% of the time

static _Atomic(struct object *) fresh;
static _Atomic uint64_t period = FIRST_PERIOD, pauses, pause_began[2], exhausted;
static atomic_bool is_stopped;
static sem_t wake;
static void *system_group;

// The JVM draws a thread's next gap just before it reports a sample.
static THREAD_LOCAL uint64_t drawn_with;

static void review_period(uint64_t nanoseconds) {
    uint64_t next = smaller(library->review_period(HEAP_JAVA, nanoseconds), INT32_MAX);
    if (EXCHANGE(&period, next, RELAXED) != next)
        JVMTI(SET_HEAP_SAMPLING_INTERVAL, int32_t)(jvmti, next ? (int32_t)next : INT32_MAX);
}

struct birth {
    struct heap_birth common;
    int32_t count;
    struct stack_frame frames[MOST_FRAMES];
};

static void add_frames(const struct given_stack *stack, struct runtime_walk *walk) {
    const struct birth *birth = (const struct birth *)stack;
    for (int32_t i = 0; i < birth->count; i++) {
        char name[METHODS_LONGEST_NAME];
        struct call_frame call = {(int32_t)birth->frames[i].position, birth->frames[i].method};
        struct language_frame frame = methods_describe(call, name);
        if (!walk->add(walk, &frame))
            return;
    }
}

static struct heap_sample *begin_sample(struct interface *jni, struct heap_birth common) {
    struct birth birth;
    birth.common = common;
    if (JVMTI(GET_STACK_TRACE, void *, int32_t, int32_t, void *,
              int32_t *)(jvmti, NULL, 0, MOST_FRAMES, birth.frames, &birth.count))
        birth.count = 0;
    methods_begin_reading();
    for (int32_t i = 0; i < birth.count; i++)
        methods_add_if_unknown(jni, birth.frames[i].method);
    struct heap_sample *sample = library->begin_sample(HEAP_JAVA, &birth.common);
    methods_end_reading();
    return sample;
}

static void destroy(struct interface *jni, struct object *object) {
    if (object->weak)
        weak_destroy(jni, object->weak);
    if (object->sample)
        library->end_sample(object->sample);
    own_free(object);
}

static THREAD_LOCAL bool is_own_thread;

void heap_add(struct interface *jni, void *allocated, int64_t size) {
    uint64_t now = time_now(), present = LOAD(&period, RELAXED);
    uint64_t drawn = drawn_with ? drawn_with : present;
    drawn_with = present;
    if (!present || is_own_thread || LOAD(&is_stopped, RELAXED))
        return;
    SCOPED_OWN_WORK;
    struct object *object = own_allocate(sizeof *object);
    if (!object)
        return;
    object->born = now;
    object->weak = weak_create(jni, allocated);
    object->sample = begin_sample(jni, (struct heap_birth){{add_frames}, size, drawn, now});
    if (object->weak && object->sample) {
        object->next = LOAD(&fresh, RELAXED);
        while (!CAS(&fresh, &object->next, object, RELEASE)) { // pairs with take_fresh
        }
    } else {
        destroy(jni, object);
    }
    review_period(smaller(time_now() - now, LONGEST_CHARGE));
}

// The rest is the agent's own thread's, but for the callbacks at the end.
static struct object *objects;
static uint64_t newest_death; // the latest birth of an object that has died
static uint64_t settled;

static void take_fresh(void) {
    for (struct object *object = EXCHANGE(&fresh, NULL, ACQUIRE), *next; object; object = next) {
        next = object->next;
        object->next = objects;
        objects = object;
    }
}

// Returns the dead, which are no longer in the list.
static struct object *find_dead(struct interface *jni) {
    take_fresh();
    struct object *dead = NULL;
    for (struct object **link = &objects, *object; (object = *link);) {
        if (weak_is_dead(jni, object->weak)) {
            newest_death = larger(newest_death, object->born);
            *link = object->next;
            object->next = dead;
            dead = object;
        } else {
            link = &object->next;
        }
    }
    return dead;
}

static void bury(struct interface *jni, struct object *dead) {
    for (struct object *object; (object = dead); destroy(jni, object))
        dead = object->next;
}

static void settle(struct interface *jni, struct object *dead, uint64_t began) {
    for (struct object *object = objects; object; object = object->next)
        if (object->born < began)
            library->settle_sample(object->sample);
    bury(jni, dead);
    library->count_collection(HEAP_JAVA, settled = began);
}

// A collector judges only what was born before it began, and generational ZGC only what had grown
// old by then. Most objects die young, so the newest death tells where that line is. If nothing
// has died, go by the pause before last: the last may have been the end of a concurrent marking.
static void after_full_collection(struct interface *jni, uint64_t pause_count) {
    struct object *dead = find_dead(jni);
    settle(jni, dead,
           newest_death > settled ? newest_death
                                  : larger(settled, LOAD(&pause_began[pause_count % 2], RELAXED)));
}

static void answer(struct interface *jni, uint64_t request) {
    static char *text;
    uint64_t began = time_now();
    uint64_t longest_pause = (uint32_t)request * MILLISECOND;
    if (!longest_pause && !FUNCTION(int, jvmti, FORCE_GARBAGE_COLLECTION)(jvmti)) {
        canary_has_died(jni); // so that this collection is not counted twice
        settle(jni, find_dead(jni), began);
    }
    char *earlier = text;
    size_t length = 0;
    text = longest_pause ? holders_find(jni, objects, longest_pause, &length) : NULL;
    library->answer(HEAP_JAVA, request, text, length);
    free(earlier);
}

static void wait_for_work(void) {
    uint64_t until = time_by(CLOCK_REALTIME) + POLL_INTERVAL;
    sem_timedwait(&wake, &(struct timespec){(time_t)(until / SECOND), (long)(until % SECOND)});
    while (!sem_trywait(&wake)) {
    }
}

// A concurrent collector finds the dead after its pause has ended, hence the second sweep.
static void work(struct interface *jni) {
    static uint64_t swept_pauses, sweeps_owed, rested;
    uint64_t now = time_now(), seen = LOAD(&pauses, ACQUIRE); // pairs with heap_on_pause_finish
    uint64_t request = library->request(HEAP_JAVA), last_exhausted = LOAD(&exhausted, RELAXED);
    if (seen != swept_pauses)
        sweeps_owed = 2;
    if (request) {
        answer(jni, request);
    } else if (last_exhausted && now < last_exhausted + STILL_AFTER_EXHAUSTION) {
        return;
    } else if (canary_has_died(jni)) {
        after_full_collection(jni, seen);
    } else if (sweeps_owed && now >= rested) {
        uint64_t before = time_by(CLOCK_THREAD_CPUTIME_ID);
        bury(jni, find_dead(jni));
        rested = now + REST_PER_SWEEP * (time_by(CLOCK_THREAD_CPUTIME_ID) - before);
        swept_pauses = seen;
        sweeps_owed--;
    }
    canary_renew(jni);
    methods_sweep_if_due(jni);
    review_period(0);
}

// Runtime.getRuntime().maxMemory()
static void show_limit(struct interface *jni) {
    if (!begin_locals(jni, 4))
        return;
    void *kind = find_class(jni, "java/lang/Runtime");
    void *get =
        kind ? find_method(jni, GET_STATIC_METHOD_ID, kind, "getRuntime", "()Ljava/lang/Runtime;")
             : NULL;
    void *most = get ? find_method(jni, GET_METHOD_ID, kind, "maxMemory", "()J") : NULL;
    void *runtime =
        most ? FUNCTION(void *, jni, CALL_STATIC_OBJECT_METHOD, void *, void *, ...)(jni, kind, get)
             : NULL;
    if (!FUNCTION(uint8_t, jni, EXCEPTION_CHECK)(jni) && runtime)
        library->add_to_limit(HEAP_JAVA, FUNCTION(int64_t, jni, CALL_LONG_METHOD, void *, void *,
                                                  ...)(jni, runtime, most));
    end_locals(jni);
}

static void *run(void *unused) {
    SCOPED_OWN_WORK;
    is_own_thread = true;
    // In the system's group, where a program that counts its own threads does not see it.
    const struct {
        int32_t version;
        const char *name;
        void *group;
    } thread = {JNI_VERSION, "poireau", system_group};
    struct interface *jni = NULL;
    if (FUNCTION(int, vm, VM_ATTACH_CURRENT_THREAD_AS_DAEMON, void *, const void *)(vm, &jni,
                                                                                    &thread)) {
        heap_stop();
        library->show_status(HEAP_JAVA, HEAP_UNSUPPORTED);
        return NULL;
    }
    show_limit(jni);
    for (;; wait_for_work())
        if (!LOAD(&is_stopped, RELAXED))
            work(jni);
}

static enum heap_status start(struct interface *jni) {
    if (heap_is_turned_off())
        return HEAP_TURNED_OFF;
    // Only one agent can have this. It is asked for late, so that any other gets it first.
    int error = add_capabilities(jvmti, CAN_GENERATE_SAMPLED_OBJECT_ALLOC_EVENTS);
    int32_t version = 0;
    JVMTI(GET_VERSION_NUMBER, int32_t *)(jvmti, &version);
    if (error)
        return error == ERROR_NOT_AVAILABLE && version >= JVMTI_VERSION_11 ? HEAP_TAKEN
                                                                           : HEAP_UNSUPPORTED;
    void **groups = NULL;
    int32_t count = 0;
    if (JVMTI(GET_TOP_THREAD_GROUPS, int32_t *, void ***)(jvmti, &count, &groups) || !count)
        return HEAP_UNSUPPORTED;
    system_group = FUNCTION(void *, jni, NEW_GLOBAL_REF, void *)(jni, groups[0]);
    give_back(groups);
    review_period(0);
    bool has_failed = sem_init(&wake, false, 0) ||
                      add_capabilities(jvmti, CAN_GENERATE_GARBAGE_COLLECTION_EVENTS |
                                                  CAN_GENERATE_RESOURCE_EXHAUSTION_HEAP_EVENTS) ||
                      enable_event(GARBAGE_COLLECTION_START) ||
                      enable_event(GARBAGE_COLLECTION_FINISH) || enable_event(RESOURCE_EXHAUSTED) ||
                      !start_own_thread(run) || enable_event(SAMPLED_OBJECT_ALLOC);
    return has_failed ? HEAP_UNSUPPORTED : HEAP_SAMPLED;
}

void heap_start(struct interface *jni) {
    library->show_status(HEAP_JAVA, start(jni));
    library->set_exhaustion_status(HEAP_JAVA, STATUS_OF_EXIT_ON_OUT_OF_MEMORY);
}

void heap_stop(void) {
    STORE(&is_stopped, true, RELAXED);
    library->set_exhaustion_status(HEAP_JAVA, 0);
}

void heap_on_pause_start(void *unused) {
    STORE(&pause_began[LOAD(&pauses, RELAXED) % 2], time_now(), RELAXED);
}

void heap_on_pause_finish(void *unused) {
    ADD(&pauses, 1, RELEASE);
    sem_post(&wake);
}

void heap_on_exhaustion(void *unused, struct interface *jni, int32_t flags, const void *reserved,
                        const char *description) {
    if (flags & EXHAUSTED_JAVA_HEAP) {
        STORE(&exhausted, time_now(), RELAXED);
        library->note_exhaustion(HEAP_JAVA);
    }
}
