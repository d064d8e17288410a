// The forms of exec that take a list pass on every argument, the environment and their errors.
#include "check.h"

#define SCRIPT "sh", "-c", "test \"$0 $*\" = \"a b c d e f\"", "a", "b", "c", "d", "e", "f"

int main(void) {
    churn(5);
    CHECK(execl("/nowhere", "nowhere", NULL) == -1 && errno == ENOENT);
    for (int form = 0; form < 3; form++) {
        pid_t child = fork();
        if (child == 0 && form == 0)
            execl("/bin/sh", SCRIPT, NULL);
        if (child == 0 && form == 1)
            execlp("sh", SCRIPT, NULL);
        if (child == 0 && form == 2)
            execle("/bin/sh", "sh", "-c", "test $WORD = given", NULL,
                   (char *[]){"WORD=given", NULL});
        child_succeeds(child);
    }
}
