#include "file.h"

#include "../base/process.h"
#include "../base/settings.h"
#include "../base/system.h"
#include "../base/text.h"
#include "format.h"

enum { NAMES_ASIDE = 64 }; // for each user

// Written as an image begins, and only read afterwards.
static char path[PATH_MAX], aside[PATH_MAX];
static char scratch[PATH_MAX]; // for the thread that begins an image

static const char *name_file(struct text name, const char *prefix) {
    text_add(&name, settings.ledger_directory);
    text_add(&name, prefix);
    text_add_number(&name, process.id, 10);
    text_add(&name, "-");
    text_add_number(&name, process.image, 16);
    text_add(&name, ".ledger");
    return name.start;
}

static const char *name_aside(struct text name, uint32_t process_id) {
    text_add(&name, settings.ledger_directory);
    text_add(&name, "/.poireau-exec-");
    text_add_number(&name, system_user_id(), 10);
    text_add(&name, "-");
    text_add_number(&name, process_id % NAMES_ASIDE, 10);
    return name.start;
}

const char *file_begin(void) {
    name_file(TEXT_IN(path), "/poireau-");
    name_aside(TEXT_IN(aside), process.id);
    return name_file(TEXT_IN(scratch), "/.poireau-");
}

void file_publish(void) {
    if (system_rename(scratch, path) < 0)
        text_add(&TEXT_IN(path), scratch);
}

void file_remove(void) { system_unlink(path); }

void file_set_aside(void) { system_rename(path, aside); }

void file_take_back(void) {
    struct ledger_header header = {0};
    system_read_file(aside, (char *)&header, sizeof header);
    if (header.image == process.image) // else another process's has just replaced it
        system_rename(aside, path);
}

void file_discard(uint32_t process_id) { system_unlink(name_aside(TEXT_IN(scratch), process_id)); }
