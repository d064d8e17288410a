// What wrap_process.c tells the sampler. The archive hides every name that lacks this prefix.
#pragma once

#include "../../core/lifecycle.h"

extern const bool poireau_wraps_exits; // defined only if wrap_process.c is linked in

void poireau_exiting(int status);
void poireau_calling_exit(int status);
struct departure poireau_departing(void);
void poireau_returned(struct departure departure);
void poireau_entering_sandbox(void);
