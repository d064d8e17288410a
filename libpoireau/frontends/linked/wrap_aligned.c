#include "wrap.h"

WRAPPER(int, posix_memalign, void **block, size_t alignment, size_t size) {
    OUTER_CALL(call, NULL, size);
    int error = __real_posix_memalign(block, alignment, size);
    call.result = error ? NULL : *block;
    return error;
}

WRAPPER(void *, aligned_alloc, size_t alignment, size_t size) {
    OUTER_CALL(call, NULL, size);
    return call.result = __real_aligned_alloc(alignment, size);
}

WRAPPER(void *, memalign, size_t alignment, size_t size) {
    OUTER_CALL(call, NULL, size);
    return call.result = __real_memalign(alignment, size);
}
