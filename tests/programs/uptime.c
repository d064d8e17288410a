// A long life, compressed. For each number that it reads, it takes and frees that many samples from
// ever new stacks, some through a plug-in under ever new names, and answers. For 0 it leaks.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#ifdef PLUGIN
void plugin_call(void (*work)(void)) { work(); }
#else
static unsigned long path, plugins;

static void churn(void) { free(malloc(1000000)); }
static void leak(void) { malloc(1000000); }

static void descend(int depth, unsigned long turns) {
    if (!depth)
        churn();
    else if (turns & 1)
        descend(depth - 1, turns / 2);
    else
        descend(depth - 1, turns / 2);
}

static void through_new_plugin(const char *original, void (*work)(void), int times) {
    char name[64];
    sprintf(name, "./plugin-%lu.so", plugins++);
    symlink(original, name);
    void *plugin = dlopen(name, RTLD_NOW);
    while (times-- > 0)
        ((void (*)(void (*)(void)))dlsym(plugin, "plugin_call"))(work);
    if (work == churn)
        dlclose(plugin), unlink(name);
}

int main(int count, char **words) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (long samples; scanf("%ld", &samples) == 1; printf("%d\n", getpid()), fflush(stdout)) {
        if (!samples)
            through_new_plugin(words[1], leak, 20);
        for (long i = 0; i < samples; i++, path++) {
            descend(25 + path % 80, path);
            if (path % 100 == 0)
                through_new_plugin(words[1], churn, 1);
        }
    }
}
#endif
