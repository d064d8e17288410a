// Binds to symbols that glibc 2.17 has, whichever glibc we are built on.
#pragma once

#ifdef __x86_64__
#define FIRST_VERSION "GLIBC_2.2.5"
#define VERSION_OF_THREAD_NAMES "GLIBC_2.12"
#else
#define FIRST_VERSION "GLIBC_2.17"
#define VERSION_OF_THREAD_NAMES FIRST_VERSION
#endif

// For a function that got a new version in 2.34, when it moved into libc.
#define USE_VERSION(name, version) __asm__(".symver " #name "," #name "@" version)
#define USE_FIRST_VERSION(name) USE_VERSION(name, FIRST_VERSION)

// From 2.38, <stdlib.h> gives this name to a new symbol.
unsigned long long old_strtoull(const char *text, char **end, int base) __asm__("strtoull");
