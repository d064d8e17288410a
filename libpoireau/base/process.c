#include "process.h"

#include "system.h"

enum { IMAGE_BITS = 52 };

struct process process;
THREAD_LOCAL bool process_vforked;
THREAD_LOCAL unsigned reentry_depth;

uint32_t process_present_id(void) {
    // After fork the only thread's id is the process's, and asking for it needs no system call.
    return process_is_sandboxed() ? system_thread_id() : system_process_id();
}

uint64_t process_begin_image(uint64_t entropy) {
    process.id = process_present_id();
    process.started = system_time();
    uint64_t mixed = hash_step(hash_step(hash_step(entropy, process.started), process.id), GOLDEN);
    process.image = mixed >> (64 - IMAGE_BITS) | 1;
    return hash_step(mixed, entropy);
}

bool process_is_self(void) {
    return process_is_sandboxed() ? !process_vforked : process.id == system_process_id();
}
