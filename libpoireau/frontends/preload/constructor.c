// What start-up may not do inside another call, because it can lock or allocate.
#include "../../core/lifecycle.h"
#include "../../runtimes/cpython/python_objects.h"
#include "start.h"

__attribute__((constructor)) static void construct(void) {
    start_library();
    lifecycle_register();
    python_objects_start();
}
