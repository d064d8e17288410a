#include <stdlib.h>

void *volatile kept;

void Java_Callers_keep(void *jni, void *class, int size) { kept = malloc(size); }
