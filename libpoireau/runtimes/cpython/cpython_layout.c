#include "cpython_layout.h"

#include "../../base/symbols.h"

enum { TYPE_BASIC_SIZE = 32, FINAL_RELEASE = 0xf0, VERSION_3_11_0 = 0x030b00f0 };

// The analyzer reads the same table, and is installed without these sources.
static const struct cpython_layout layouts[] = {
#include "../../../scripts/poireau/runtimes/python/layouts.inc"
};

// Py_GetVersion formats text, so versions before Py_Version are told by what they export.
static unsigned minor_version(const struct link_map *object) {
    const unsigned long *version = symbols_in(object, "Py_Version");
    if (!version)
        return symbols_in(object, "Py_NewRef") ? 10 : symbols_in(object, "PyFrame_GetBack") ? 9 : 0;
    // 3.11.0 clears a frame before it unlinks it.
    if (*version >> 24 != 3 || (*version & UINT8_MAX) != FINAL_RELEASE ||
        *version == VERSION_3_11_0)
        return 0;
    return *version >> 16 & UINT8_MAX;
}

// From 3.13 the runtime begins with _Py_DebugOffsets, a row of words that gives its own offsets.
// That row changes too, so these say where in it each group begins.
static const struct debug_places {
    uint8_t minor, thread_frame, thread_id, frame, code, object;
} debug_places[] = {
    {13, 23, 24, 29, 35, 44},
    {14, 26, 27, 32, 40, 50},
    {15, 26, 30, 40, 48, 58},
};

// A later version is read as the latest that is known, and refused if anything has moved.
static bool take_own_offsets(const struct link_map *object, struct cpython_layout *layout) {
    enum { COOKIE = 0, IS_FREE_THREADED = 2, OBJECT_SIZE = 16, AFTER_FIRST_TRACEABLE = 16 };
    const uint64_t *row = symbols_in(object, "_PyRuntime");
    const struct debug_places *at = &debug_places[COUNT(debug_places) - 1];
    while (at->minor > layout->minor)
        at--;
    if (!row || row[COOKIE] != 0x7970677562656478 || row[IS_FREE_THREADED] || // "xdebugpy"
        row[at->object] != OBJECT_SIZE || row[at->object + 1] != OBJECT_TYPE)
        return false;
    const struct {
        uint8_t *field;
        unsigned place, alignment;
    } fields[] = {
        {&layout->thread_frame, at->thread_frame, 8},
        {&layout->thread_id, at->thread_id, 8},
        {&layout->caller, at->frame, 8},
        {&layout->code, at->frame + 1, 8},
        {&layout->position, at->frame + 2, 8},
        {&layout->owner, at->frame + 4, 1},
        {&layout->file, at->code, 8},
        {&layout->name, at->code + 2, 8},
        {&layout->lines, at->code + 3, 8},
        {&layout->first_line, at->code + 4, 4},
        {&layout->code_size, at->code + 8, 8},
    };
    struct cpython_layout known = *layout;
    for (size_t i = 0; i < COUNT(fields); i++) {
        if (row[fields[i].place] > UINT8_MAX || row[fields[i].place] % fields[i].alignment)
            return false;
        *fields[i].field = (uint8_t)row[fields[i].place];
    }
    layout->first_traceable = layout->code_size - AFTER_FIRST_TRACEABLE; // which the row lacks
    // The thread's id is checked at each walk. These show that the other groups are where we
    // looked.
    return layout->thread_frame == known.thread_frame && layout->caller == known.caller &&
           layout->code == known.code && layout->position == known.position &&
           layout->name - layout->file == known.name - known.file;
}

bool cpython_layout(const struct link_map *object, struct cpython_layout *layout) {
    const void *code_type = symbols_in(object, "PyCode_Type");
    unsigned minor = code_type ? minor_version(object) : 0;
    if (minor < layouts[0].minor)
        return false;
    *layout = layouts[smaller(minor - layouts[0].minor, COUNT(layouts) - 1)];
    layout->minor = (uint8_t)minor;
    // The size tells apart free-threaded builds, and others whose objects have longer headers.
    return (minor < debug_places[0].minor || take_own_offsets(object, layout)) &&
           FIELD(size_t, code_type, TYPE_BASIC_SIZE) == layout->code_size;
}

struct line_table {
    const uint8_t *at, *end;
    long line;
};

// Pairs of steps, in bytes and in lines. Each gives the line from there on.
static long line_in_3_9(struct line_table table, long offset) {
    for (; table.at + 1 < table.end && (offset -= table.at[0]) >= 0; table.at += 2)
        table.line += (int8_t)table.at[1];
    return table.line;
}

// Pairs of a range's length and a step to its line.
static long line_in_3_10(struct line_table table, long offset) {
    for (; table.at + 1 < table.end; table.at += 2) {
        bool has_line = (int8_t)table.at[1] != INT8_MIN;
        table.line += has_line ? (int8_t)table.at[1] : 0;
        if ((offset -= table.at[0]) < 0)
            return has_line ? table.line : 0;
    }
    return 0;
}

// Groups of six bits, lowest first. The lowest bit of all is the sign.
static long signed_number(const uint8_t *at, const uint8_t *end) {
    uint64_t number = 0;
    for (unsigned shift = 0; at < end && shift < 32; shift += 6) {
        number |= (uint64_t)(*at & 0x3f) << shift;
        if (!(*at++ & 0x40))
            break;
    }
    return number & 1 ? -(long)(number >> 1) : (long)(number >> 1);
}

// Only an entry's first byte has its top bit set. Then come a form and a length in instructions.
static long line_from_3_11(struct line_table table, long offset) {
    enum { SAME_LINE = 10, NO_COLUMNS = 13, NO_LINE = 15 };
    while (table.at < table.end) {
        unsigned head = *table.at++, form = head >> 3 & 0xf;
        if (form < SAME_LINE)
            table.at++;
        else if (form < NO_COLUMNS)
            table.line += form - SAME_LINE;
        else if (form != NO_LINE)
            table.line += signed_number(table.at, table.end);
        if ((offset -= 2L * ((head & 7) + 1)) < 0)
            return form == NO_LINE ? 0 : table.line;
        while (table.at < table.end && *table.at < 0x80)
            table.at++;
    }
    return 0;
}

uint32_t cpython_line(const struct cpython_layout *layout, uintptr_t code, long offset) {
    uintptr_t bytes = FIELD(uintptr_t, code, layout->lines);
    const uint8_t *start = (const uint8_t *)bytes + BYTES_DATA;
    struct line_table table = {start, start + FIELD(size_t, bytes, OBJECT_LENGTH),
                               FIELD(int, code, layout->first_line)};
    long line = offset < 0            ? table.line
                : layout->minor == 9  ? line_in_3_9(table, offset)
                : layout->minor == 10 ? line_in_3_10(table, offset)
                                      : line_from_3_11(table, offset);
    return line > 0 ? (uint32_t)line : 0;
}
