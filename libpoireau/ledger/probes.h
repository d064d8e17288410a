// The USDT probes. docs/perf.md lists their arguments, which are a public interface.
#pragma once

#include "../heap/block.h"

void probe_malloc(const struct sample *sample);
void probe_calloc(size_t count, size_t each, const struct sample *sample);
void probe_realloc(const void *old, size_t old_size, const struct sample *sample);
void probe_realloc_from_tracked(const struct sample *old, const struct sample *sample);
void probe_realloc_to_regular(const struct sample *old, const void *address, size_t size);
void probe_free(const struct sample *sample);
void probe_calloc_overflow(size_t count, size_t each);
void probe_mmap_failed(size_t size, size_t alignment, size_t padded, int error);
void probe_fault(unsigned kind, const void *address, const struct sample *sample);
void probe_exit(void);

// OpenTelemetry's contract for memory profiling.
void probe_otel_alloc(const struct sample *sample);
void probe_otel_free(const struct sample *sample);
