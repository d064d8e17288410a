// Guard mode's SIGSEGV handler. It stays in front of the host's, and the host sees only its own.
#pragma once

#include <signal.h>

// Puts our handler in front of whatever handles SIGSEGV now.
void fault_handler_install(void);

// If `action` is our handler, turns it into the one that the host installed.
void fault_handler_hide(struct sigaction *action);
