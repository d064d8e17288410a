// The names of this image's file in POIREAU_LEDGER_DIR, from its making to its removal.
#pragma once

#include "../base/base.h"

// For the thread that begins an image. Returns the hidden name under which to make the file.
const char *file_begin(void);

// Gives it its public name, so that whatever has such a name can be read.
void file_publish(void);

void file_remove(void);

// Nothing of this image runs after an exec that works, and the file must outlive one that fails. So
// it is moved to one of a few hidden names, where the next program that loads the library removes
// it, or a later file replaces it.
void file_set_aside(void);
void file_take_back(void);

// Removes the file that the process with this id has set aside.
void file_discard(uint32_t process_id);
