#include "reader.h"

#include "support.h"

#include <fcntl.h>
#include <string.h>

struct reader *reader_open(const char *path) {
    struct reader *reader = reserve(sizeof *reader);
    struct trace_header *header = &reader->header;
    reader->file = open(path, O_RDONLY);
    if (reader->file < 0 || read_fully(reader->file, header, sizeof *header) < sizeof *header ||
        memcmp(header->magic, TRACE_MAGIC, sizeof TRACE_MAGIC) != 0 ||
        header->end >> TRACE_CHECK_BITS < sizeof *header)
        fail("its header is cut short or damaged");
    if (header->version != TRACE_VERSION && header->version != TRACE_WITHOUT_THREAD_ENDS)
        fail("its format is not version 1 or 2, so it may need a newer Poireau");
    reader->unread = (header->end >> TRACE_CHECK_BITS) - sizeof *header;
    reader->cursor = reader->limit = reader->buffer;
    reader->last_address = reserve(MOST_THREADS * sizeof *reader->last_address);
    reader->threads = 1;
    return reader;
}

// Zeroes follow the data, so that decoding one record too far stays within the buffer.
static void refill(struct reader *reader) {
    size_t left = (size_t)(reader->limit - reader->cursor);
    size_t wanted = READER_BUFFER - left < reader->unread ? READER_BUFFER - left : reader->unread;
    memmove(reader->buffer, reader->cursor, left);
    size_t got = read_fully(reader->file, reader->buffer + left, wanted);
    memset(reader->buffer + left + got, 0, TRACE_LONGEST_RECORD);
    reader->cursor = reader->buffer;
    reader->limit = reader->buffer + left + got;
    reader->unread = got < wanted ? 0 : reader->unread - got;
    if (got < wanted)
        reader->end = READER_TRUNCATED;
}

static inline uint64_t take(struct reader *reader) {
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        unsigned byte = *reader->cursor++;
        number |= (uint64_t)(byte & 127) << shift;
        if (byte < 128)
            break;
    }
    return number;
}

static inline void take_call(struct reader *reader, unsigned first, struct trace_call *call) {
    *call = (struct trace_call){first & TRACE_KIND_MASK, reader->thread};
    if (trace_has_alignment(call->kind))
        call->alignment = take(reader);
    if (trace_has_size(call->kind))
        call->size = take(reader);
    uint64_t *last = &reader->last_address[reader->thread];
    if (!(first & (TRACE_NULL | TRACE_SAME))) {
        uint64_t zigzag = take(reader);
        *last += (zigzag >> 1 ^ -(zigzag & 1)) << (first & TRACE_IN_BYTES ? 0 : 4);
    }
    call->address = first & TRACE_NULL ? 0 : *last;
}

static bool take_thread(struct reader *reader) {
    uint64_t number = take(reader);
    if (number > reader->threads || number >= MOST_THREADS)
        return false;
    reader->thread = (uint32_t)number;
    reader->threads += number == reader->threads;
    return true;
}

// Cutting a file short spoils nothing before the cut.
static bool finish(struct reader *reader, bool at_end) {
    if (at_end && (reader->end == READER_TRUNCATED ||
                   (uint16_t)reader->check == (uint16_t)reader->header.end))
        reader->trusted = reader->records;
    else
        reader->end = READER_CORRUPT;
    return false;
}

bool reader_next(struct reader *reader, struct trace_call *call) {
    for (;;) {
        if (reader->limit - reader->cursor < TRACE_LONGEST_RECORD && reader->unread)
            refill(reader);
        if (reader->cursor == reader->limit)
            return finish(reader, true);
        unsigned first = *reader->cursor++;
        unsigned kind = first & TRACE_KIND_MASK;
        bool is_call =
            (kind >= TRACE_FREE && kind <= TRACE_REALLOC_FROM) || kind == TRACE_THREAD_END;
        bool is_sound = is_call;
        if (is_call)
            take_call(reader, first, call);
        else if (first == TRACE_THREAD)
            is_sound = take_thread(reader);
        else if (first == TRACE_CHECK && (is_sound = take(reader) == reader->check))
            reader->trusted = reader->records;
        if (reader->cursor > reader->limit || !is_sound)
            return finish(reader,
                          reader->cursor > reader->limit && reader->end == READER_TRUNCATED);
        if (is_call) {
            reader->check = trace_check(reader->check, call);
            reader->records++;
            return true;
        }
    }
}
