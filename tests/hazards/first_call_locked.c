// The process's first malloc comes while libc holds gettext's lock, as under libgpg-error.
// linked-plugin: translated.c
#include "check.h"
#include <libintl.h>

void translated(void);

int main(void) {
    translated();
    CHECK(bindtextdomain("host", "/nowhere") && textdomain("host"));
    churn(20);
}
