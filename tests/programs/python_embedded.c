// Loads the libpython in argv[1], and runs argv[2] in it. Then it unloads it, and allocates again.
#include <dlfcn.h>
#include <stdlib.h>

void *volatile kept;

int main(int argc, char **argv) {
    void *python = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    if (!python)
        return 2;
    ((void (*)(void))dlsym(python, "Py_Initialize"))();
    int status = ((int (*)(const char *))dlsym(python, "PyRun_SimpleString"))(argv[2]);
    ((void (*)(void))dlsym(python, "Py_Finalize"))();
    dlclose(python);
    kept = malloc(1000000);
    return status;
}
