// The life of the process: start-up, fork, exec and exit.
#pragma once

#include "../base/base.h"

// What the hooks know of the allocator beneath them.
struct host_allocator {
    bool accepts_diverting;   // every way to pass it a block is known, so samples may lie elsewhere
    bool accepts_guards;      // the usual ways are known, which is enough when the user asks
    bool is_bypassed;         // another malloc comes before ours
    bool needs_low_addresses; // a sanitizer forbids most others
    bool only_reports;        // it is linked to us, and makes every block itself
    bool hides_exits;         // we will not hear of _exit or exec
};

// Starts the library, unless that has been begun already. It may run under any lock, and so calls
// nothing that locks, allocates or can be interposed. The caller has run libc_start.
void lifecycle_start(struct host_allocator allocator);

// Asks libc to tell us of fork and exit. That can allocate and lock, so it is for the constructor.
void lifecycle_register(void);

// Begins a child's image, if that is still to do. False means that nothing may be sampled yet.
bool lifecycle_ready(void);

// Whether new samples may go to the tracked heap. Once stopped, diverting never resumes.
bool lifecycle_diverting(void);
void lifecycle_stop_diverting(void);

// The process is about to exit with `status`. Safe in the child of vfork, as are the rest.
void lifecycle_exiting(int status);

// The program has called `exit`. musl does not tell its handlers the status.
void lifecycle_note_status(int status);

// Round a call that replaces this image if it works, and returns if it fails or in a new child.
struct departure {
    uint64_t image; // 0: the caller is the child of vfork
    uint32_t process_id;
    bool was_vforked;
};

struct departure lifecycle_departing(void);
void lifecycle_returned(struct departure departure);
