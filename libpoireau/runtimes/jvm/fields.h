// JVMTI's numbers for a class's fields: those of all its interfaces come first, then those of its
// superclasses from the top, then its own. These make local references.
#pragma once

#include "interface.h"

int32_t fields_of_interfaces(struct interface *jni, void *class);

// To be given back, unless NULL. `*class` becomes its superclass, if that declares the field.
char *fields_name(struct interface *jni, void **class, int32_t number);
