// The little of JNI and JVMTI that the agent uses, so that building needs no JDK. The numbers are
// fixed by the two specifications.
#pragma once

#include "../agent_support.h"

// A JavaVM, a JNIEnv or a jvmtiEnv.
struct interface {
    void (*const *functions)(void);
};

// Set once, before any event.
extern HIDDEN struct interface *vm, *jvmti;

// Functions are counted from 1. These give one, from the types of its parameters after the first.
#define FUNCTION(result, owner, number, ...) \
    ((result(*)(struct interface *, ##__VA_ARGS__))(owner)->functions[(number)-1])
#define JVMTI(number, ...) FUNCTION(int, jvmti, number, __VA_ARGS__) // returns 0 for success

enum { JVMTI_VERSION = 0x30010000, JVMTI_VERSION_11 = 0x300b0000, JNI_VERSION = 0x10006 };
enum { VM_GET_ENV = 7, VM_ATTACH_CURRENT_THREAD_AS_DAEMON = 8 };

enum jvmti_function {
    SET_EVENT_NOTIFICATION_MODE = 2,
    GET_ALL_THREADS = 4,
    GET_THREAD_INFO = 9,
    GET_TOP_THREAD_GROUPS = 13,
    DEALLOCATE = 47,
    GET_CLASS_SIGNATURE = 48,
    GET_SOURCE_FILE_NAME = 50,
    GET_CLASS_METHODS = 52,
    GET_CLASS_FIELDS = 53,
    GET_IMPLEMENTED_INTERFACES = 54,
    GET_CLASS_LOADER = 57,
    GET_FIELD_NAME = 60,
    GET_METHOD_NAME = 64,
    GET_METHOD_DECLARING_CLASS = 65,
    GET_LINE_NUMBER_TABLE = 70,
    GET_LOADED_CLASSES = 78,
    GET_VERSION_NUMBER = 88,
    GET_STACK_TRACE = 104,
    GET_TAG = 106,
    SET_TAG = 107,
    FORCE_GARBAGE_COLLECTION = 108,
    GET_OBJECTS_WITH_TAGS = 114,
    FOLLOW_REFERENCES = 115,
    ITERATE_THROUGH_HEAP = 116,
    SET_EVENT_CALLBACKS = 122,
    DISPOSE_ENVIRONMENT = 127,
    ADD_CAPABILITIES = 142,
    SET_HEAP_SAMPLING_INTERVAL = 156,
};

enum jni_function {
    DEFINE_CLASS = 6,
    FIND_CLASS = 7,
    GET_SUPERCLASS = 11,
    IS_ASSIGNABLE_FROM = 12,
    EXCEPTION_CLEAR = 18,
    PUSH_LOCAL_FRAME = 20,
    POP_LOCAL_FRAME = 21,
    NEW_GLOBAL_REF = 22,
    DELETE_LOCAL_REF = 24,
    IS_SAME_OBJECT = 25,
    NEW_LOCAL_REF = 26,
    NEW_OBJECT = 29,
    GET_OBJECT_CLASS = 32,
    GET_METHOD_ID = 34,
    CALL_LONG_METHOD = 53,
    GET_STATIC_METHOD_ID = 114,
    CALL_STATIC_OBJECT_METHOD = 115,
    NEW_OBJECT_ARRAY = 173,
    SET_OBJECT_ARRAY_ELEMENT = 175,
    NEW_WEAK_GLOBAL_REF = 227,
    DELETE_WEAK_GLOBAL_REF = 228,
    EXCEPTION_CHECK = 229,
};

enum jvmti_event {
    VM_INIT = 50,
    VM_DEATH,
    THREAD_START,
    THREAD_END,
    CLASS_FILE_LOAD_HOOK,
    CLASS_LOAD,
    CLASS_PREPARE,
    RESOURCE_EXHAUSTED = 80,
    GARBAGE_COLLECTION_START,
    GARBAGE_COLLECTION_FINISH,
    SAMPLED_OBJECT_ALLOC = 86,
};

#define CAN_TAG_OBJECTS (UINT64_C(1) << 0)
#define CAN_GET_SOURCE_FILE_NAME (UINT64_C(1) << 11)
#define CAN_GET_LINE_NUMBERS (UINT64_C(1) << 12)
#define CAN_GENERATE_GARBAGE_COLLECTION_EVENTS (UINT64_C(1) << 31)
#define CAN_GENERATE_RESOURCE_EXHAUSTION_HEAP_EVENTS (UINT64_C(1) << 39)
#define CAN_GENERATE_SAMPLED_OBJECT_ALLOC_EVENTS (UINT64_C(1) << 43)

enum { ERROR_NOT_AVAILABLE = 98, EXHAUSTED_JAVA_HEAP = 2 };

struct stack_frame {
    const void *method;
    int64_t position; // -1 in a native method
};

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

static inline void *find_class(struct interface *jni, const char *name) {
    return FUNCTION(void *, jni, FIND_CLASS, const char *)(jni, name);
}

static inline void *find_method(struct interface *jni, enum jni_function how, void *class,
                                const char *name, const char *signature) {
    return FUNCTION(void *, jni, how, void *, const char *, const char *)(jni, class, name,
                                                                          signature);
}

// Local references that are made between these two are dropped, and so is any exception.
static inline bool begin_locals(struct interface *jni, int32_t count) {
    bool has_room = !FUNCTION(int, jni, PUSH_LOCAL_FRAME, int32_t)(jni, count);
    FUNCTION(void, jni, EXCEPTION_CLEAR)(jni);
    return has_room;
}

static inline void end_locals(struct interface *jni) {
    FUNCTION(void, jni, EXCEPTION_CLEAR)(jni);
    FUNCTION(void *, jni, POP_LOCAL_FRAME, void *)(jni, NULL);
}

// These two return 0 for success.
static inline int add_capabilities(struct interface *to, uint64_t wanted) {
    return FUNCTION(int, to, ADD_CAPABILITIES, const void *)(to, (uint64_t[2]){wanted});
}

static inline int enable_event(enum jvmti_event event) {
    return JVMTI(SET_EVENT_NOTIFICATION_MODE, int, int, void *, ...)(jvmti, true, event, NULL);
}
