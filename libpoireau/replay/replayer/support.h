// What the replayer's parts share. Its memory comes from mmap, never from the allocator under test.
#pragma once

#include <stdbool.h>
#include <stddef.h>

_Noreturn void fail(const char *message);

// Zeroed. Address space only, until it is touched.
void *reserve(size_t length);

// Reads until the buffer is full or the input ends, and returns how much it got.
size_t read_fully(int file, void *buffer, size_t length);
void write_fully(int file, const void *buffer, size_t length);
