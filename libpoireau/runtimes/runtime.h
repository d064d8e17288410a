// How a language runtime gives its frames to a walk. Separate objects include this file too.
//
// A runtime is asked only when a sample begins, from inside malloc, on the thread that called it.
// It may not lock or allocate. A new stack is walked more than once, and must read the same.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { RUNTIME_INTERFACE = 1 };

// These numbers are in the ledger.
enum language {
    LANGUAGE_PYTHON = 1,
    LANGUAGE_JAVA,
    LANGUAGE_RUBY,
    LANGUAGE_PHP,
    LANGUAGE_JAVASCRIPT
};

struct language_text {
    const void *start;
    uint32_t length; // in units
    uint8_t width;   // 0: bytes of UTF-8; 1, 2 or 4: code points of that many bytes
};

struct language_frame {
    enum language language;
    uint32_t line; // 0: unknown
    struct language_text function, file;
};

struct runtime_walk {
    // Adds the next frame outwards. Its text is needed only during the call. False: stop.
    bool (*add)(struct runtime_walk *, const struct language_frame *);
    // The runtime's next frames follow the first native frame that holds `marker` in its part of
    // the stack, or whose code is in this range. They go last if there is none, as at first.
    uintptr_t marker, code_start, code_end;
    uintptr_t state[3]; // the runtime's own
};

struct runtime {
    // Whether this thread has frames. Adds none.
    bool (*begin)(struct runtime_walk *);
    // Adds the frames that are due, and returns whether there are more.
    bool (*resume)(struct runtime_walk *);
    // `resume` reads thread-local storage through the loader. So it is not called for the loader's
    // own allocations, which may be halfway through moving that.
    bool enters_loader;
};

// A stack that a runtime has taken by itself. It adds all its frames, innermost first.
struct given_stack {
    void (*add_frames)(const struct given_stack *, struct runtime_walk *);
};

// Adds the JavaScript function that is running at `address`, if it knows it. `bytecode` is the word
// of the frame in which the interpreter would keep that.
typedef bool (*v8_frame_namer)(struct runtime_walk *, uintptr_t address, uintptr_t bytecode);

// libpoireau.so exports this. The runtime, and its code, must stay for ever. False if the interface
// differs, there are too many runtimes, or POIREAU_LANGUAGES is 0.
bool poireau_add_runtime(unsigned interface, const struct runtime *runtime);
