// C++'s operators, which an allocator may define without calling malloc. Any further arguments, a
// size, an alignment or nothrow, are words.
#include "wrap.h"

#define WRAP_NEW(name) \
    WRAPPER(void *, name, size_t size, uintptr_t second, uintptr_t third) { \
        OUTER_CALL(call, NULL, size); \
        return call.result = __real_##name(size, second, third); \
    }

#define WRAP_DELETE(name) \
    WRAPPER(void, name, void *block, uintptr_t second, uintptr_t third) { \
        poireau_record_free(block); \
        __real_##name(block, second, third); \
    }

// clang-format off
#define EACH_FORM(X, name) \
    X(name) X(name##RKSt9nothrow_t) X(name##St11align_val_t) X(name##St11align_val_tRKSt9nothrow_t)

EACH_FORM(WRAP_NEW, _Znwm) EACH_FORM(WRAP_NEW, _Znam)
EACH_FORM(WRAP_DELETE, _ZdlPv) EACH_FORM(WRAP_DELETE, _ZdaPv)
WRAP_DELETE(_ZdlPvm) WRAP_DELETE(_ZdlPvmSt11align_val_t)
WRAP_DELETE(_ZdaPvm) WRAP_DELETE(_ZdaPvmSt11align_val_t)
