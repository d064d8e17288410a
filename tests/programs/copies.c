// Keeps three blocks of a million bytes from each of strdup, strndup, new and new[], and dies.
#include <dlfcn.h>
#include <signal.h>
#include <string.h>

static char text[1000000];

static void *(*named(const char *name))(size_t) { return dlsym(RTLD_DEFAULT, name); }

void by_strdup(void) { strdup(text); }
void by_strndup(void) { strndup(text, sizeof text); }
void by_new(void) { named("_Znwm")(sizeof text); }
void by_array(void) { named("_Znam")(sizeof text); }

int main(void) {
    memset(text, 'a', sizeof text - 1);
    for (int i = 0; i < 3; i++)
        by_strdup(), by_strndup(), by_new(), by_array();
    raise(SIGKILL);
}
