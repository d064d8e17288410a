// Names and line tables, copied as classes are prepared: malloc is no place to ask the JVM for
// them.
#pragma once

#include "../runtime.h"
#include "interface.h"

enum { METHODS_LONGEST_NAME = 512 };

bool methods_start(void);

// Any thread may call these at any time.
void methods_add_class(struct interface *jvmti, void *class);
// Neither locks nor allocates. The result's function is kept in `name`.
struct language_frame methods_describe(struct call_frame call, char name[METHODS_LONGEST_NAME]);
