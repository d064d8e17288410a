// Samples the objects of up to 512 bytes that CPython's own allocator serves without malloc.
#pragma once

// Wraps that allocator if POIREAU_PYTHON_OBJECTS asks for it. It may lock, and must come before the
// interpreter starts, so it is for the constructor.
void python_objects_start(void);
