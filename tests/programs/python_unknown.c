// Exports what a later CPython would.
#include <stdlib.h>

const unsigned long Py_Version = 0x036300f0;
char PyCode_Type[512];
void *volatile kept;

const char *Py_GetVersion(void) { return "3.99.0"; }

int main(void) { kept = malloc(1000000); }
