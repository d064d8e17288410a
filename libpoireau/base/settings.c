#include "settings.h"

#include "libc.h"
#include "system.h"
#include "text.h"

#include <string.h>

enum { MOST_DIGITS = 18, LARGEST_EXPONENT = 18 };

struct settings settings;

// NULL when unset or empty.
static const char *variable(const char *name) {
    for (char **entry = libc_environment(); entry && *entry; entry++) {
        const char *rest = text_after(*entry, name);
        if (rest && *rest == '=')
            return rest[1] ? rest + 1 : NULL;
    }
    return NULL;
}

void settings_warn(const char *name, const char *problem) {
    if (settings.quiet)
        return;
    char line[256];
    struct text text = TEXT_IN(line);
    const char *parts[] = {"libpoireau: ignoring ", name, ": ", problem, "\n"};
    for (size_t i = 0; i < COUNT(parts); i++)
        text_add(&text, parts[i]);
    system_say(line, text.length);
}

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Steps over `word`, which is in lower case, if the text starts with it in either case.
static bool skip(const char **text, const char *word) {
    size_t i = 0;
    for (; word[i]; i++) {
        char c = (*text)[i];
        if ((c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c) != word[i])
            return false;
    }
    *text += i;
    return true;
}

static void skip_blanks(const char **text) {
    while (**text == ' ' || (**text >= '\t' && **text <= '\r'))
        ++*text;
}

static bool is_word(const char *text, const char *word) {
    skip_blanks(&text);
    bool matches = skip(&text, word);
    skip_blanks(&text);
    return matches && !*text;
}

// Appends decimal digits to `number` and returns how many there were.
static int read_digits(const char **text, uint128 *number) {
    int count = 0;
    for (; is_digit(**text); ++*text, count++)
        *number = *number * 10 + (unsigned)(**text - '0');
    return count;
}

// Reads "524288", "1e6", "1.5M" or "32 MiB" without floating point. 0 means malformed.
static uint64_t parse_size(const char *text) {
    uint128 number = 0;
    uint128 exponent = 0;
    skip_blanks(&text);
    int whole = read_digits(&text, &number);
    int decimals = skip(&text, ".") ? read_digits(&text, &number) : 0;
    if (whole + decimals > MOST_DIGITS)
        return 0;
    if (skip(&text, "e+") || skip(&text, "e")) {
        int digits = read_digits(&text, &exponent);
        if (digits == 0 || digits > 3 || exponent > LARGEST_EXPONENT)
            return 0;
    }
    skip_blanks(&text);
    const char *units[] = {"k", "m", "g", "t"};
    for (size_t i = 0; i < COUNT(units); i++)
        if (skip(&text, units[i])) {
            number <<= 10 * (i + 1);
            skip(&text, "i");
            break;
        }
    skip(&text, "b");
    skip_blanks(&text);
    int scale = (int)exponent - decimals;
    for (; scale > 0 && number <= LARGEST_PERIOD; scale--)
        number *= 10;
    for (; scale < 0; scale++)
        number /= 10;
    return *text || number > LARGEST_PERIOD ? 0 : (uint64_t)number;
}

static uint64_t read_number(const char *name, uint64_t fallback, const char *problem) {
    const char *text = variable(name);
    uint64_t number = text ? parse_size(text) : 0;
    if (text && !number)
        settings_warn(name, problem);
    return number ? number : fallback;
}

static bool read_switch(const char *name, bool fallback) {
    static const char *const words[] = {"0", "1", "no", "yes", "off", "on", "false", "true"};
    const char *value = variable(name);
    if (!value)
        return fallback;
    for (size_t i = 0; i < COUNT(words); i++)
        if (is_word(value, words[i]))
            return i % 2;
    settings_warn(name, "it must be 0 or 1");
    return fallback;
}

static uint64_t read_period(const char *name) {
    const char *value = variable(name);
    if (value && is_word(value, "auto"))
        return PERIOD_AUTO;
    return read_number(name, 32 * MIB,
                       "it must be auto, or a size from 1 to 1T such as 512K; using 32 MiB");
}

static void read_directory(const char *name) {
    const size_t file_name_room = 64;
    const char *value = variable(name);
    struct text path = TEXT_IN(settings.ledger_directory);
    if (!value)
        return;
    if (*value != '/' && system_directory(path.start, path.room) > 0) {
        path.length = strlen(path.start);
        text_add(&path, "/");
    }
    text_add(&path, value);
    if (path.length + file_name_room > path.room) {
        settings.ledger_directory[0] = '\0';
        settings_warn(name, "the path is too long");
    }
}

void settings_read(void) {
    settings.quiet = variable("POIREAU_QUIET") != NULL;
    settings.period = read_period("POIREAU_SAMPLE_PERIOD_BYTES");
    settings.seed = read_number("POIREAU_SEED", 0, "it must be a number from 1 to 1e12");
    settings.stacks = read_switch("POIREAU_STACKS", true);
    settings.languages = read_switch("POIREAU_LANGUAGES", true);
    settings.python_objects = read_switch("POIREAU_PYTHON_OBJECTS", false);
    const char *python_allocator = variable("PYTHONMALLOC");
    settings.python_uses_malloc = python_allocator && text_after(python_allocator, "malloc");
    settings.guard = read_switch("POIREAU_GUARD", false);
    const char *divert = variable("POIREAU_DIVERT");
    settings.divert =
        divert && is_word(divert, "guard") ? settings.guard : read_switch("POIREAU_DIVERT", true);
    settings.ledger_limit =
        smaller(read_number("POIREAU_LEDGER_LIMIT", 0, "it must be a number from 1 to 256"),
                LARGEST_LEDGER_LIMIT);
    settings.keep_ledger = read_switch("POIREAU_LEDGER_KEEP", false);
    settings.mappings = read_switch("POIREAU_MAPPINGS", true);
    read_directory("POIREAU_LEDGER_DIR");
    if (settings.guard && !settings.divert) {
        settings.guard = false;
        settings_warn("POIREAU_GUARD", "guard pages cannot work with POIREAU_DIVERT=0");
    }
}
