// Unwinds code that has no tables, as musl has none. It reads the instructions from a return
// address up to their function's own return, and adds up what they do to the stack. Nothing is
// guessed from the stack's contents, so a stale return address there never becomes a frame.
#pragma once

#include "cfi.h"

// Reads only between `start` and `end`. RULE_LAST if no way leads to a return, and on any processor
// but x86-64.
struct rule epilogue_rule(uintptr_t return_address, uintptr_t start, uintptr_t end);
