// The little of JNI and JVMTI that the agent uses, so that building needs no JDK. The numbers are
// fixed by the two specifications.
#pragma once

#include "../../base/base.h"
#include "../agent.h"

// A JavaVM, a JNIEnv or a jvmtiEnv.
struct interface {
    void (*const *functions)(void);
};

// Set once, before any event.
extern HIDDEN struct interface *jvmti;
extern HIDDEN const struct agent_interface *library;

static inline void end_own_work(const int *unused) { library->end_own_work(); }

#define SCOPED_OWN_WORK \
    __attribute__((cleanup(end_own_work), unused)) const int own_work = \
        (library->begin_own_work(), 0)

// Functions are counted from 1. These give one, from the types of its parameters after the first.
#define FUNCTION(result, owner, number, ...) \
    ((result(*)(struct interface *, ##__VA_ARGS__))(owner)->functions[(number)-1])
#define JVMTI(number, ...) FUNCTION(int, jvmti, number, __VA_ARGS__) // returns 0 for success

enum { JVMTI_VERSION = 0x30010000, VM_GET_ENV = 7 };

enum jvmti_function {
    SET_EVENT_NOTIFICATION_MODE = 2,
    DEALLOCATE = 47,
    GET_CLASS_SIGNATURE = 48,
    GET_SOURCE_FILE_NAME = 50,
    GET_CLASS_METHODS = 52,
    GET_CLASS_LOADER = 57,
    GET_METHOD_NAME = 64,
    GET_METHOD_DECLARING_CLASS = 65,
    GET_LINE_NUMBER_TABLE = 70,
    GET_LOADED_CLASSES = 78,
    SET_EVENT_CALLBACKS = 122,
    ADD_CAPABILITIES = 142,
};

enum jni_function {
    DELETE_LOCAL_REF = 24,
    IS_SAME_OBJECT = 25,
    GET_OBJECT_CLASS = 32,
    NEW_WEAK_GLOBAL_REF = 227,
    DELETE_WEAK_GLOBAL_REF = 228,
};

enum jvmti_event {
    VM_INIT = 50,
    VM_DEATH,
    THREAD_START,
    THREAD_END,
    CLASS_FILE_LOAD_HOOK,
    CLASS_LOAD,
    CLASS_PREPARE,
};

enum { CAN_GET_SOURCE_FILE_NAME = 1 << 11, CAN_GET_LINE_NUMBERS = 1 << 12 };

struct line_entry {
    int64_t start;
    int32_t line;
};

// HotSpot's own, for AsyncGetCallTrace.
enum { POSITION_OF_NATIVE_METHOD = -3 };

struct call_frame {
    int32_t position; // in the bytecode
    const void *method;
};

struct call_trace {
    void *jni;
    int32_t count; // 0 or less: no stack
    struct call_frame *frames;
};

static inline void give_back(void *memory) {
    if (memory)
        JVMTI(DEALLOCATE, void *)(jvmti, memory);
}

// To be given back. NULL if the JVM will not say.
static inline char *signature_of(void *class) {
    char *signature = NULL;
    JVMTI(GET_CLASS_SIGNATURE, void *, char **, char **)(jvmti, class, &signature, NULL);
    return signature;
}

static inline void *class_of(struct interface *jni, void *object) {
    return FUNCTION(void *, jni, GET_OBJECT_CLASS, void *)(jni, object);
}

static inline void drop_local(struct interface *jni, void *object) {
    FUNCTION(void, jni, DELETE_LOCAL_REF, void *)(jni, object);
}

static inline void *weak_create(struct interface *jni, void *object) {
    return FUNCTION(void *, jni, NEW_WEAK_GLOBAL_REF, void *)(jni, object);
}

// Asking does not keep the object alive.
static inline bool weak_is_dead(struct interface *jni, void *weak) {
    return FUNCTION(uint8_t, jni, IS_SAME_OBJECT, void *, void *)(jni, weak, NULL);
}

static inline void weak_destroy(struct interface *jni, void *weak) {
    FUNCTION(void, jni, DELETE_WEAK_GLOBAL_REF, void *)(jni, weak);
}
