// What can hold a sample of the Java heap, and the words for it.
#pragma once

#include "interface.h"

#include <stdio.h>

enum holder_kind { CLASS = 1, SINGLETON, FIELD_OF_OWNER, THREAD, LOADER, NATIVE_CODE };

// They are kept in an array whose first is unused, and refer to each other by their places in it.
struct holder {
    enum holder_kind kind;
    // For a field, its number. For a class of weak references, 1 + that of the referent.
    int32_t field;
    void *object;       // a class, a singleton, a thread or a loader
    uint32_t above;     // for a field, its class or singleton; for a singleton, a field that has it
    uint32_t instances; // of a class that may have singletons, plus 1
};

// Fields that lead one to the next come outermost first, with " > " between. Makes local
// references.
void holder_print(FILE *text, struct interface *jni, const struct holder *all, uint32_t number);
