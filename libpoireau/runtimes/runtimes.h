// The runtimes that this process has, and the text of their frames.
#pragma once

#include "../stacks/modules.h"
#include "runtime.h"

// Longer names keep their last units, which say most.
enum { RUNTIMES_LONGEST_TEXT = 512 };

// Adds those that need no setting, if the objects loaded at start-up have them.
void runtimes_start(void);

// Any thread may add one at any time.
bool runtimes_add(const struct runtime *runtime);

// Both return the runtime that has begun the walk, or NULL. The second is for a module that dlopen
// loaded, while the walk is in it: only then is it sure to stay loaded.
const struct runtime *runtimes_begin(struct runtime_walk *walk);
const struct runtime *runtimes_begin_in(struct runtime_walk *walk, const struct module *module);

// Stands for the language, function and file. Code objects die, so addresses would not do.
uint64_t runtimes_function_key(const struct language_frame *frame);

// Returns the length in UTF-8, and writes that unless `to` is NULL.
size_t runtimes_encode(struct language_text text, char *to);
