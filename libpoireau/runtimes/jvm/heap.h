// Samples of the Java heap. The JVM picks the objects, and a weak reference tells when each dies.
#pragma once

#include "interface.h"

// Any thread adds one. After that it belongs to the agent's own thread.
struct object {
    struct object *next;
    void *weak;
    struct heap_sample *sample;
    uint64_t born;
};

// For a JVM that is running. It tells the ledger if it cannot sample.
void heap_start(struct interface *jni);
void heap_stop(void);

void heap_add(struct interface *jni, void *object, int64_t size);

// JVMTI's callbacks.
void heap_on_pause_start(void *unused);
void heap_on_pause_finish(void *unused);
void heap_on_exhaustion(void *unused, struct interface *jni, int32_t flags, const void *reserved,
                        const char *description);
