// Names and line tables, copied beforehand: malloc is no place to ask the JVM for them. Any thread
// may call these at any time.
#pragma once

#include "interface.h"

enum { METHODS_LONGEST_NAME = 512 };
// One more than a walk takes, so that it sees when a stack is cut.
enum { MOST_FRAMES = 129 };

void methods_add_class(struct interface *jni, void *class);
// Drops the records of classes that have been unloaded.
void methods_sweep_if_due(struct interface *jni);

// These bracket the two below, and the use of their results.
void methods_begin_reading(void);
void methods_end_reading(void);

// For a method that is running. Its class may have been left out.
void methods_add_if_unknown(struct interface *jni, const void *id);
// Neither locks nor allocates. The result's function is kept in `name`, and is empty if unknown.
struct language_frame methods_describe(struct call_frame call, char name[METHODS_LONGEST_NAME]);
