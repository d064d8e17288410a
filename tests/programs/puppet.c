// Reads "VERB [COUNT [SIZE]]" lines, does each, and answers with its pid or a new child's.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEPS __attribute__((noinline))
#define IS(name) (strcmp(verb, name) == 0)
#define REPEAT for (long i = 0; i < count; i++)

static void *held[1 << 20];
static long holding, count, size;

KEEPS void leak_a(void) { REPEAT held[holding++] = malloc(size); }
KEEPS void leak_b(void) { REPEAT held[holding++] = calloc(1, size); }
KEEPS void release(void) { REPEAT free(held[--holding]); }
KEEPS void resize(void) { REPEAT held[holding - 1 - i] = realloc(held[holding - 1 - i], size); }
KEEPS void churn(void) { REPEAT free(malloc(size)); }
KEEPS void *leak_in_thread(void *unused) { return leak_a(), NULL; }
KEEPS void leak_in_child(void) { leak_a(); }

KEEPS void leak_steadily(void) {
    REPEAT {
        held[holding++] = malloc(size);
        usleep(5000);
    }
}

KEEPS void fill_memory(void) { REPEAT held[holding++] = memset(malloc(size), 1, size); }

KEEPS void big_frame(void) {
    volatile char frame[100000];
    frame[0] = 1;
    leak_a();
}

KEEPS void recurse(int depth) { depth ? recurse(depth - 1) : leak_a(); }

static void *idle(void *unused) { return pause(), NULL; }

KEEPS void *storm(void *seed) {
    void *mine[256] = {0};
    for (unsigned random = (long)seed;;) {
        void **place = &mine[rand_r(&random) % 256];
        free(*place);
        *place = malloc(1000 + 8 * (rand_r(&random) % 1000));
    }
}

static void start_thread(void *(*body)(void *), long argument, int wait) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 18);
    if (pthread_create(&thread, &attributes, body, (void *)argument))
        abort();
    if (wait)
        pthread_join(thread, NULL);
}

KEEPS void call_plugin(const char *path) {
    void *plugin = dlopen(path, RTLD_NOW);
    held[holding++] = ((void *(*)(void))dlsym(plugin, "enter"))();
    printf("%ld\n", (long)dlsym(plugin, "enter"));
    dlclose(plugin);
}

static long child_that_stays(void) {
    int ready[2];
    char byte;
    pipe(ready);
    pid_t child = fork();
    if (child == 0) {
        if (holding)
            free(held[--holding]);
        leak_in_child();
        write(ready[1], "", 1);
        pause();
    }
    read(ready[0], &byte, 1);
    return child;
}

static void brief_children(void) {
    REPEAT {
        if (fork() == 0) {
            free(malloc(size));
            _exit(0);
        }
        wait(NULL);
    }
}

static long obey(const char *verb, char **arguments) {
    void (*plain)(void) = IS("a")        ? leak_a
                          : IS("b")      ? leak_b
                          : IS("free")   ? release
                          : IS("resize") ? resize
                          : IS("churn")  ? churn
                          : IS("steady") ? leak_steadily
                          : IS("fill")   ? fill_memory
                          : IS("frame")  ? big_frame
                          : IS("brief")  ? brief_children
                          : IS("crash")  ? abort
                                         : NULL;
    if (plain)
        plain();
    else if (IS("deep"))
        recurse(300);
    else if (IS("thread"))
        start_thread(leak_in_thread, 0, 1);
    else if (IS("idlers") || IS("storm"))
        REPEAT start_thread(IS("storm") ? storm : idle, i + 1, 0);
    else if (IS("child"))
        return child_that_stays();
    else if (IS("mmap"))
        mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    else if (IS("private"))
        prctl(PR_SET_DUMPABLE, 0);
    else if (IS("exec"))
        execv(arguments[0], arguments);
    else if (IS("kill"))
        raise(SIGKILL);
    else if (IS("exit"))
        exit(count);
    return getpid();
}

int main(int argument_count, char **arguments) {
    static char input[4096], output[4096];
    char line[600], verb[600];
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); // the tests' readers are not its ancestors
    setvbuf(stdin, input, _IOLBF, sizeof input);
    setvbuf(stdout, output, _IOLBF, sizeof output);
    while (fgets(line, sizeof line, stdin)) {
        count = 0;
        size = 1000000;
        sscanf(line, "%s %ld %ld", verb, &count, &size);
        if (verb[0] == '/')
            call_plugin(verb);
        else
            printf("%ld\n", obey(verb, arguments));
    }
}
