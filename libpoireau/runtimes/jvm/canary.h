// Tells when a full collection has ended, which JVMTI does not. The canary is a class loader with
// one empty class, which nothing refers to. Every collector keeps classes through its minor
// collections, and drops them only once it has marked the whole heap. For one thread.
#pragma once

#include "interface.h"

// Makes one if there is none. It may fail, and then tries again some time later.
void canary_renew(struct interface *jni);

// True once for each canary.
bool canary_has_died(struct interface *jni);
