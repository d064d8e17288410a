// What an export does when no object beneath defines it.
#pragma once

#include "next.h"

// The C functions are resolved already.
void *stand_in_for(enum next_index index);
