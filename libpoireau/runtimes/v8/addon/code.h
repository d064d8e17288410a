// Which function each piece of an isolate's code and bytecode belongs to. This names the JavaScript
// frames of a native sample without reading V8's heap, which malloc is no place to do.
#pragma once

#include "interface.h"

// V8's collector reports moves from its own threads, so there is a lock.
struct code_table {
    pthread_mutex_t lock;
    void *by_address, *by_name; // trees of search.h
    size_t function_count;
};

void code_record(struct code_table *table, const struct code_event *event);
void code_clear(struct code_table *table);

// As a v8_frame_namer. It neither waits nor allocates.
bool code_add_frame(struct code_table *table, struct runtime_walk *walk, uintptr_t address,
                    uintptr_t bytecode);
