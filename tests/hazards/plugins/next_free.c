// Looks up libc's free before anything has been allocated.
#include <dlfcn.h>

void (*next_free)(void *);

__attribute__((constructor)) static void look_up(void) { next_free = dlsym(RTLD_NEXT, "free"); }
