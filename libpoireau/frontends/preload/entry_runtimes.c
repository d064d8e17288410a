// Lets a separate object, such as the JVM's agent, give frames.
#include "../../core/lifecycle.h"
#include "../../runtimes/runtimes.h"
#include "start.h"

EXPORT bool poireau_add_runtime(unsigned interface, const struct runtime *runtime) {
    start_library();
    return interface == RUNTIME_INTERFACE && lifecycle_ready() && runtimes_add(runtime);
}
