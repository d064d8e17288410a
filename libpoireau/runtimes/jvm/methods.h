// Names and line tables, copied beforehand: malloc is no place to ask the JVM for them. Any thread
// may call these at any time.
#pragma once

#include "interface.h"

enum { METHODS_LONGEST_NAME = 512 };

void methods_add_class(struct interface *jni, void *class);

// Brackets calls of methods_describe, and the use of their results.
void methods_begin_reading(void);
void methods_end_reading(void);

// Neither locks nor allocates. The result's function is kept in `name`, and is empty if unknown.
struct language_frame methods_describe(struct call_frame call, char name[METHODS_LONGEST_NAME]);
