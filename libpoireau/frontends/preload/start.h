// Start-up, which runs inside whichever call reaches the library first, or else in its constructor.
#pragma once

#include "../../base/base.h"

extern HIDDEN atomic_bool start_is_done;

void start_now(void);

// Every cold path begins with this. Afterwards the next functions are known, though another thread
// may still be starting the rest.
static inline void start_library(void) {
    if (UNLIKELY(!LOAD(&start_is_done, ACQUIRE))) // pairs with the store in start_now
        start_now();
}
