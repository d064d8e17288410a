// libpoireau-v8.so: a Node addon that gives libpoireau.so the JavaScript frames of a native sample,
// and samples of the JavaScript heap. It is loaded in the main thread, and again in each worker.
#include "../../../base/old_glibc.h"
#include "code.h"
#include "heap.h"

#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#pragma weak poireau_agent_interface

#define LONGEST_WAIT (20 * SECOND) // for isolates to collect; one may be blocked for ever

const struct agent_interface *library;
const enum collected_heap own_heap = HEAP_JAVASCRIPT;
_Atomic int v8_release;

struct isolate {
    struct isolate *next;
    void *v8;
    struct code_table code;
    struct heap heap;
};

static pthread_mutex_t isolates_lock = PTHREAD_MUTEX_INITIALIZER;
static struct isolate *isolates;
static THREAD_LOCAL struct isolate *own_isolate;

static struct isolate *find(const void *v8) {
    if (own_isolate && own_isolate->v8 == v8)
        return own_isolate;
    pthread_mutex_lock(&isolates_lock);
    struct isolate *isolate = isolates;
    while (isolate && isolate->v8 != v8)
        isolate = isolate->next;
    pthread_mutex_unlock(&isolates_lock);
    return isolate;
}

// An isolate's own thread waits while others move its code, so it cannot end meanwhile.
static void on_code(const struct code_event *event) {
    if (event->type > CODE_MOVED || event->code_type > MACHINE_CODE || !event->length)
        return;
    SCOPED_OWN_WORK;
    struct isolate *isolate = find(event->isolate);
    if (isolate)
        code_record(&isolate->code, event);
}

static bool add_frame(struct runtime_walk *walk, uintptr_t address, uintptr_t bytecode) {
    return own_isolate && code_add_frame(&own_isolate->code, walk, address, bytecode);
}

// Returns whether any has yet to collect.
static bool visit_isolates(bool asks) {
    bool is_waiting = false;
    pthread_mutex_lock(&isolates_lock);
    for (struct isolate *isolate = isolates; isolate; isolate = isolate->next) {
        if (asks && isolate->heap.environment) {
            STORE(&isolate->heap.is_asked_to_collect, true, RELAXED);
            v8_notify_of_pressure(isolate->v8, CRITICAL_PRESSURE); // any thread may
        }
        is_waiting |= LOAD(&isolate->heap.is_asked_to_collect, ACQUIRE);
    }
    pthread_mutex_unlock(&isolates_lock);
    return is_waiting;
}

static void *answer_requests(void *unused) {
    SCOPED_OWN_WORK;
    for (;; usleep(POLL_INTERVAL / 1000)) {
        uint64_t request = library->request(own_heap), until = time_now() + LONGEST_WAIT;
        if (!request)
            continue;
        for (bool asks = true; visit_isolates(asks) && time_now() < until; asks = false)
            usleep(10 * MILLISECOND / 1000);
        library->answer(own_heap, request, NULL, 0);
    }
    return NULL;
}

static void on_end(void *data) {
    SCOPED_OWN_WORK;
    struct isolate *isolate = data;
    pthread_mutex_lock(&isolates_lock);
    struct isolate **link = &isolates;
    while (*link != isolate)
        link = &(*link)->next;
    *link = isolate->next;
    pthread_mutex_unlock(&isolates_lock);
    own_isolate = NULL;
    heap_stop(&isolate->heap, syscall(SYS_gettid) == getpid());
    code_clear(&isolate->code);
    own_free(isolate);
}

static bool is_known_v8(void) {
#define IS_PRESENT(result, name, parameters, symbol) &&name
    char *minor = NULL;
    if (!(true V8_FUNCTIONS(IS_PRESENT)))
        return false;
    uint64_t release = 100 * old_strtoull(v8_version(), &minor, 10);
    release += *minor ? old_strtoull(minor + 1, NULL, 10) : 0;
    STORE(&v8_release, (int)release, RELAXED);
    return release >= OLDEST_V8 && release <= NEWEST_V8;
}

static bool is_usable;

static void start(void) {
    library = poireau_agent_interface ? poireau_agent_interface(AGENT_INTERFACE) : NULL;
    if (!library)
        return;
    SCOPED_OWN_WORK;
    if (!is_known_v8())
        library->show_status(own_heap, HEAP_UNSUPPORTED);
    else if (!(is_usable = library->name_v8_frames(add_frame)))
        library->show_status(own_heap, HEAP_TURNED_OFF);
    else if (!heap_is_turned_off())
        start_own_thread(answer_requests);
}

EXPORT void *napi_register_module_v1(void *environment, void *exports) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    if (!is_usable || own_isolate)
        return exports;
    SCOPED_OWN_WORK;
    struct isolate *isolate = own_allocate(sizeof *isolate);
    if (!isolate || napi_add_env_cleanup_hook(environment, on_end, isolate)) {
        own_free(isolate);
        return exports;
    }
    isolate->v8 = v8_isolate();
    pthread_mutex_init(&isolate->code.lock, NULL);
    own_isolate = isolate;
    v8_report_code(isolate->v8, WITH_EXISTING_CODE, on_code);
    library->show_status(own_heap, heap_start(&isolate->heap, environment, isolate->v8));
    pthread_mutex_lock(&isolates_lock);
    isolate->next = isolates;
    isolates = isolate;
    pthread_mutex_unlock(&isolates_lock);
    return exports;
}
