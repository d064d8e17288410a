#include <libintl.h>

__attribute__((constructor)) static void begin(void) { bindtextdomain("plugin", "/nowhere"); }

void translated(void) {}
