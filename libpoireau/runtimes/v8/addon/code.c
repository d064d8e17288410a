#include "code.h"

#include "names.h"

#include <search.h>

// V8 does not say when code dies. A piece goes when another takes its place, or when its function
// has this many newer ones. Code from eval has no script, could be endless, and is not kept.
enum { MOST_PIECES = 8, MOST_FUNCTIONS = 200000, LONGEST_NAME = 1024 };

// A frame points at the header of its bytecode, whose length varies, and V8 reports what follows
// that. So a piece takes in the end of the header, and is looked for there.
enum { END_OF_HEADER = 32, WITHIN_HEADER = 47 };

enum { TREE_NODE = 32 }; // what tsearch allocates

struct piece {
    uintptr_t start, end;
    struct function *function; // NULL for the interpreter
    struct piece *older;
    bool is_bytecode;
};

struct function {
    struct language_frame frame;
    struct piece *newest;
    char text[];
};

static int by_address(const void *a, const void *b) {
    const struct piece *first = a, *second = b;
    return (first->start >= second->end) - (first->end <= second->start);
}

static int by_name(const void *a, const void *b) {
    const struct language_frame *first = a, *second = b;
    if (first->line != second->line)
        return first->line < second->line ? -1 : 1;
    int order = strcmp(first->function.start, second->function.start);
    return order ? order : strcmp(first->file.start, second->file.start);
}

static struct piece *overlapping(struct code_table *table, uintptr_t start, uintptr_t end) {
    struct piece **found = tfind(&(struct piece){start, end}, &table->by_address, by_address);
    return found ? *found : NULL;
}

static void *create(size_t size) {
    void *item = own_allocate(size);
    library->count_own_bytes(own_heap, item ? TREE_NODE : 0);
    return item;
}

static void destroy(void *item) {
    library->count_own_bytes(own_heap, -TREE_NODE);
    own_free(item);
}

// For one that is not in the tree.
static void destroy_piece(struct code_table *table, struct piece *piece) {
    struct function *function = piece->function;
    if (function) {
        struct piece **link = &function->newest;
        while (*link != piece)
            link = &(*link)->older;
        *link = piece->older;
    }
    if (function && !function->newest) {
        tdelete(function, &table->by_name, by_name);
        table->function_count--;
        destroy(function);
    }
    destroy(piece);
}

static void remove_piece(struct code_table *table, struct piece *piece) {
    tdelete(piece, &table->by_address, by_address);
    destroy_piece(table, piece);
}

static void vacate(struct code_table *table, uintptr_t start, uintptr_t end) {
    for (struct piece *stale; (stale = overlapping(table, start, end));)
        remove_piece(table, stale);
}

// "JS:*name script:line:column", where the star stands for any marks of how it was compiled. Both
// the name and the script may have spaces. False for any other code.
static bool parse(char *text, struct language_frame *frame) {
    char *name = strchr(text, ':'), *column = strrchr(text, ':');
    if (!name || !strncmp(text, "RegExp", 6) || !isdigit((uint8_t)column[1]))
        return false;
    *column = 0;
    char *line = strrchr(text, ':');
    if (!line || line == name)
        return false;
    *line++ = 0;
    name += 1 + strspn(name + 1, "~^+*'");
    char *space = strstr(name, " file://");
    if (!space && !(space = strstr(name, " /")) && !(space = strrchr(name, ' ')))
        return false;
    *space = 0;
    *frame = names_frame(name, space + 1, (int)old_strtoull(line, NULL, 10));
    return frame->file.length;
}

static struct function *function_for(struct code_table *table, const struct language_frame *frame) {
    struct function **found = tfind(frame, &table->by_name, by_name), *function;
    if (found)
        return *found;
    if (table->function_count == MOST_FUNCTIONS ||
        !(function = create(sizeof *function + frame->function.length + frame->file.length + 2)))
        return NULL;
    char *file = (char *)mempcpy(function->text, frame->function.start, frame->function.length) + 1;
    memcpy(file, frame->file.start, frame->file.length);
    function->frame = *frame;
    function->frame.function.start = function->text;
    function->frame.file.start = file;
    if (!tsearch(function, &table->by_name, by_name)) {
        destroy(function);
        return NULL;
    }
    table->function_count++;
    return function;
}

// Bytecode is made once, and must not give way to machine code, which is made again and again.
static void drop_oldest_like(struct code_table *table, const struct piece *newest) {
    int count = 0;
    for (struct piece *piece = newest->older; piece; piece = piece->older)
        if (piece->is_bytecode == newest->is_bytecode && ++count == MOST_PIECES)
            return remove_piece(table, piece);
}

static void add(struct code_table *table, const struct code_event *event, uintptr_t header) {
    struct piece new = {event->start - header, event->start + event->length, .is_bytecode = header};
    vacate(table, new.start, new.end);
    char text[LONGEST_NAME];
    *(char *)mempcpy(text, event->name, smaller(event->name_length, sizeof text - 1)) = 0;
    bool is_interpreter = !strcmp(text, "Builtin:InterpreterEntryTrampoline");
    struct language_frame frame;
    struct piece *piece = is_interpreter || parse(text, &frame) ? create(sizeof *piece) : NULL;
    if (!piece)
        return;
    *piece = new;
    if (!is_interpreter && (piece->function = function_for(table, &frame))) {
        piece->older = piece->function->newest;
        piece->function->newest = piece;
        drop_oldest_like(table, piece);
    }
    if ((!is_interpreter && !piece->function) || !tsearch(piece, &table->by_address, by_address))
        destroy_piece(table, piece);
}

static void move(struct code_table *table, const struct code_event *event, uintptr_t header) {
    uintptr_t start = event->new_start - header, end = event->new_start + event->length;
    struct piece *piece = overlapping(table, event->start, event->start + 1);
    if (piece && piece->start != event->start - header)
        piece = NULL;
    if (piece)
        tdelete(piece, &table->by_address, by_address);
    vacate(table, start, end);
    if (piece) {
        piece->start = start;
        piece->end = end;
        if (!tsearch(piece, &table->by_address, by_address))
            destroy_piece(table, piece);
    }
}

void code_record(struct code_table *table, const struct code_event *event) {
    uintptr_t header = event->code_type == BYTECODE ? END_OF_HEADER : 0;
    pthread_mutex_lock(&table->lock);
    (event->type == CODE_ADDED ? add : move)(table, event, header);
    pthread_mutex_unlock(&table->lock);
}

void code_clear(struct code_table *table) {
    tdestroy(table->by_address, destroy);
    tdestroy(table->by_name, destroy);
}

bool code_add_frame(struct code_table *table, struct runtime_walk *walk, uintptr_t address,
                    uintptr_t bytecode) {
    if (pthread_mutex_trylock(&table->lock))
        return false;
    const struct piece *piece = overlapping(table, address, address + 1);
    bool is_interpreted = piece && !piece->function;
    if (is_interpreted)
        piece = overlapping(table, bytecode + WITHIN_HEADER, bytecode + WITHIN_HEADER + 1);
    bool is_known = piece && piece->function && piece->is_bytecode == is_interpreted;
    if (is_known)
        walk->add(walk, &piece->function->frame);
    pthread_mutex_unlock(&table->lock);
    return is_known;
}
