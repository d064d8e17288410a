// The stub is what a borrowed thread runs. The analyzer copies its section into the host, and
// points the thread at ENTER. From then on the thread needs no help: it loads the object, restores
// itself and goes back to where it was, whatever becomes of the analyzer.
//
// Before ENTER lies `wait`, which gives the analyzer a moment to step in. It calls ppoll, which,
// unlike other timed waits, leaves alone the kernel's record of how to resume the host's own.
#pragma once

#include <sys/syscall.h>

#define ENTER 48

// The work area, which scripts/poireau/attach/injection.py fills in.
#define STAGE 0
#define MODE 8
#define MASK_DURING 16
#define MASK_AFTER 24
#define HANDLE 32
#define MESSAGE 40
#define ERRNO 48
#define PATIENCE 56
#define TIMEOUT 64
#define NAME 80
#define VECTORS 128
#define PATH 2816

#define SIG_SETMASK 2
#define MFD_CLOEXEC 1
