// Appends calls to this process's trace. If it cannot, the trace ends and the host goes on.
#pragma once

#include "../format.h"

// Leaves errno alone, and never allocates.
void writer_record(unsigned kind, size_t alignment, size_t size, const void *address);
