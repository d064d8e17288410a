// What libpoireau.so offers to an agent: a separate object of ours that a runtime loads.
#pragma once

#include "runtime.h"

enum { AGENT_INTERFACE = 1 };

struct agent_interface {
    bool (*add_runtime)(const struct runtime *); // as poireau_add_runtime
    // Between these two, which nest, nothing that the thread allocates is sampled. An agent
    // brackets all its work, so that neither its memory nor what it makes the runtime allocate is
    // blamed on the line that it interrupted.
    void (*begin_own_work)(void);
    void (*end_own_work)(void);
};

// NULL if the interface differs, or the library is not running.
const struct agent_interface *poireau_agent_interface(unsigned interface);
