// The little of JNI and JVMTI that the agent uses, so that building needs no JDK. The numbers are
// fixed by the two specifications.
#pragma once

#include <stddef.h>
#include <stdint.h>

// A JavaVM or a jvmtiEnv.
struct interface {
    void (*const *functions)(void);
};

enum { JVMTI_VERSION = 0x30010000, VM_GET_ENV = 7 };

// Counted from 1, as the specification does.
enum jvmti_function {
    SET_EVENT_NOTIFICATION_MODE = 2,
    DEALLOCATE = 47,
    GET_CLASS_SIGNATURE = 48,
    GET_SOURCE_FILE_NAME = 50,
    GET_CLASS_METHODS = 52,
    GET_METHOD_NAME = 64,
    GET_LINE_NUMBER_TABLE = 70,
    GET_LOADED_CLASSES = 78,
    SET_EVENT_CALLBACKS = 122,
    ADD_CAPABILITIES = 142,
};

// The function, given the types of its parameters after the first. It returns 0 for success.
#define FUNCTION(owner, number, ...) \
    ((int (*)(struct interface *, __VA_ARGS__))(owner)->functions[(number)-1])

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
