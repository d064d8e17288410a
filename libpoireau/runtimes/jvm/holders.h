// Finds the static field, thread or class loader that holds each sample. The JVM is stopped while
// it follows every reference in the heap.
#pragma once

#include "heap.h"

// Lines of a sample's id, a space and its holder's name, for the caller to free. May be NULL.
// Once the pauses have taken `longest_pause` nanoseconds, the remaining samples get no line.
char *holders_find(struct interface *jni, const struct object *objects, uint64_t longest_pause,
                   size_t *length);
