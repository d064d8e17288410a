// The memory that holds a ledger: private, or a file. It grows in place, with no descriptor, no
// lock and only the system calls that malloc makes.
#pragma once

#include "format.h"

// The lengths only rise, and order nothing: the kernel has done its part before each is raised.
struct store {
    struct ledger_header *header;
    size_t capacity;
    bool is_file;
    _Atomic uint64_t used, mapped;
    _Atomic uint64_t ready, ring_ready; // ends of what is known to have room on disk
};

// Maps a zeroed ledger, in a file at `path` unless that is NULL. Returns 0 or a negative error.
long store_open(struct store *store, const char *path);

// The offset of `length` zeroed bytes on a cell boundary, or 0.
uint32_t store_reserve(struct store *store, size_t length);

// The ring's place for an event, or NULL if the disk is full.
struct ledger_event *store_event(struct store *store, uint64_t number);

static inline void *store_at(const struct store *store, uint32_t offset) {
    return (char *)store->header + offset;
}

// For a child, with its parent's ledger. If it may still be written to, private memory replaces it.
void store_drop(struct store *store, bool may_be_written);
