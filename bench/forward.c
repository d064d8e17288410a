// The floor: a preload that only passes calls on. Without FORWARD it is an empty preload.
#ifdef FORWARD
#include <stddef.h>

void *__libc_malloc(size_t size);
void __libc_free(void *block);

void *malloc(size_t size) { return __libc_malloc(size); }
void free(void *block) { __libc_free(block); }
#else
int nothing;
#endif
