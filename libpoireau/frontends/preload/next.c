#include "next.h"

#define AS_NAME(name, ...) #name,
const char *const next_names[NEXT_COUNT] = {ALL_FUNCTIONS(AS_NAME)};

void *next_functions[NEXT_COUNT];
bool next_is_missing[NEXT_COUNT];
struct next_allocator next_allocator;
struct next_threads next_threads;
