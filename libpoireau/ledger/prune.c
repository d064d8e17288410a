#include "prune.h"

#include "../base/process.h"
#include "../base/settings.h"
#include "../base/system.h"
#include "../base/text.h"
#include "format.h"

enum { ONE_IN = 16 };

static char path[PATH_MAX];
static uint64_t latest[LARGEST_LEDGER_LIMIT]; // in falling order, and then zeroes

// By the wall clock; 0 unless it is a dead process's ledger. A file's own time is no use, since
// writes through a mapping do not move it on tmpfs.
static uint64_t last_growth(const char *name) {
    struct ledger_header header = {0};
    struct text text = TEXT_IN(path);
    text_add(&text, settings.ledger_directory);
    text_add(&text, "/");
    text_add(&text, name);
    if (!text_after(name, "poireau-") ||
        system_read_unlocked(path, &header, sizeof header) != sizeof header ||
        !text_equal(header.magic, LEDGER_MAGIC))
        return 0;
    uint64_t peak = larger(LOAD(&header.peak_time, RELAXED), header.started);
    return header.started_wall + (peak - header.started);
}

static void rank(const char *name) {
    uint64_t time = last_growth(name);
    for (size_t i = 0; time && i < settings.ledger_limit; i++)
        if (time > latest[i]) {
            uint64_t displaced = latest[i];
            latest[i] = time;
            time = displaced;
        }
}

static void remove_if_older(const char *name) {
    uint64_t time = last_growth(name);
    if (time && time < latest[settings.ledger_limit - 1])
        system_unlink(path);
}

void prune_directory(void) {
    if (!settings.ledger_limit || (process.image >> 8) % ONE_IN)
        return;
    for (size_t i = 0; i < settings.ledger_limit; i++)
        latest[i] = 0;
    system_list_directory(settings.ledger_directory, rank);
    if (latest[settings.ledger_limit - 1])
        system_list_directory(settings.ledger_directory, remove_if_older);
}
