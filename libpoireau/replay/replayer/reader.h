// Decodes a trace as a stream. Its bytes are not trusted.
#pragma once

#include "../format.h"

enum { MOST_THREADS = 1 << 22, READER_BUFFER = 1 << 18 };

enum reader_end { READER_WHOLE, READER_TRUNCATED, READER_CORRUPT };

struct reader {
    int file;
    struct trace_header header;
    uint64_t unread; // of the bytes that the header promises
    const unsigned char *cursor, *limit;
    uint64_t *last_address; // by thread
    uint32_t thread, threads;
    uint64_t check;
    uint64_t records, trusted; // how many were read, and how many of those a check vouches for
    enum reader_end end;
    unsigned char buffer[READER_BUFFER + TRACE_LONGEST_RECORD];
};

// Starts from the top of the file. Exits with a message if that is not a trace.
struct reader *reader_open(const char *path);

// False at the end, which `end` then explains.
bool reader_next(struct reader *reader, struct trace_call *call);
