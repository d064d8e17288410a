// The little of Node-API and V8 that the addon uses, so that one build serves every Node. V8's
// functions go by their mangled names, and its structures follow v8-profiler.h and v8-callbacks.h.
#pragma once

#include "../../agent_support.h"

// The versions of V8 that these structures are known to fit: those of Node 20 to 26.
enum { OLDEST_V8 = 1103, NEWEST_V8 = 1406, V8_WITH_LONGER_SAMPLES = 1406 };

// A std::vector.
struct vector {
    char *start, *end, *limit;
};

struct profile_node {
    void *name, *script_name;
    int script_id, start_position, line, column;
    uint32_t id;
    struct vector children;
};

struct profile_sample {
    uint32_t node;
    size_t size;
    unsigned count;
    uint64_t id;
};

struct profile {
    const struct {
        const struct profile_node *(*root)(struct profile *);
        const struct vector *(*samples)(struct profile *);
        void (*destruct)(struct profile *), (*destroy)(struct profile *);
    } * methods;
};

struct heap_statistics {
    size_t total, executable, physical, available, used, limit, room_for_the_rest[32];
};

struct code_event {
    enum { CODE_ADDED, CODE_MOVED } type;
    enum { BYTECODE, MACHINE_CODE } code_type;
    uintptr_t start;
    size_t length;
    void *script, *user_data, *wasm_source;
    union {
        struct {
            const char *name;
            size_t name_length;
        };
        uintptr_t new_start;
        size_t line_information[3];
    };
    void *isolate;
};

enum { MARK_SWEEP_COMPACT = 4, EVERY_COLLECTION = 7 };
enum { FORCED = 4, ALL_AVAILABLE_GARBAGE = 16 }; // a collection's flags
enum { CRITICAL_PRESSURE = 2, WITH_EXISTING_CODE = 1 };

typedef void (*collection_callback)(void *isolate, int type, int flags, void *data);

#define V8_FUNCTIONS(X) \
    X(const char *, v8_version, (void), "_ZN2v82V810GetVersionEv") \
    X(void *, v8_isolate, (void), "_ZN2v87Isolate10GetCurrentEv") \
    X(void *, v8_heap_profiler, (void *), "_ZN2v87Isolate15GetHeapProfilerEv") \
    X(bool, v8_start_sampling, (void *, uint64_t period, int depth, int flags), \
      "_ZN2v812HeapProfiler25StartSamplingHeapProfilerEmiNS0_13SamplingFlagsE") \
    X(void, v8_stop_sampling, (void *), "_ZN2v812HeapProfiler24StopSamplingHeapProfilerEv") \
    X(struct profile *, v8_profile, (void *), "_ZN2v812HeapProfiler20GetAllocationProfileEv") \
    X(void, v8_after_collections, (void *, collection_callback, void *, int types), \
      "_ZN2v87Isolate21AddGCEpilogueCallbackEPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEPvES4_S2_") \
    X(void, v8_remove_callback, (void *, collection_callback, void *), \
      "_ZN2v87Isolate24RemoveGCEpilogueCallbackEPFvPS0_NS_6GCTypeENS_15GCCallbackFlagsEPvES4_") \
    X(void, v8_heap_statistics, (void *, struct heap_statistics *), \
      "_ZN2v87Isolate17GetHeapStatisticsEPNS_14HeapStatisticsE") \
    X(void, v8_notify_of_pressure, (void *, int level), \
      "_ZN2v87Isolate26MemoryPressureNotificationENS_19MemoryPressureLevelE") \
    X(void, v8_report_code, (void *, int options, void (*)(const struct code_event *)), \
      "_ZN2v87Isolate22SetJitCodeEventHandlerENS_19JitCodeEventOptionsEPFvPKNS_12JitCodeEventEE") \
    X(int, napi_open_handle_scope, (void *, void **), "napi_open_handle_scope") \
    X(int, napi_close_handle_scope, (void *, void *), "napi_close_handle_scope") \
    X(int, napi_get_value_string_utf8, (void *, void *, char *, size_t, size_t *), \
      "napi_get_value_string_utf8") \
    X(int, napi_add_env_cleanup_hook, (void *, void (*)(void *), void *), \
      "napi_add_env_cleanup_hook")

#define DECLARE(result, name, parameters, symbol) \
    __attribute__((weak)) result name parameters __asm__(symbol);
V8_FUNCTIONS(DECLARE)
#undef DECLARE

// 100 times the major version, and the minor. Set before any isolate is.
extern HIDDEN _Atomic int v8_release;
