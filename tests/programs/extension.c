// A Python extension that loses a buffer on each call.
#include <Python.h>

static PyObject *render_page(PyObject *module, PyObject *unused) {
    char *buffer = PyMem_Malloc(200000);
    return PyLong_FromVoidPtr(buffer);
}

static PyMethodDef methods[] = {{"render_page", render_page, METH_NOARGS}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "extension", NULL, -1, methods};

PyMODINIT_FUNC PyInit_extension(void) { return PyModule_Create(&definition); }
