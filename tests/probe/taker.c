/* Takes SIGSEGV as a DataLoader's worker does: it says a word, and then lets the signal end the process. */
#define Py_LIMITED_API 0x030A0000
#include <Python.h>

#include <signal.h>
#include <unistd.h>

static void say_and_die(int number) {
    if (write(2, "taken\n", 6) > 0) signal(number, SIG_DFL);
    raise(number);
}

static PyObject *take(PyObject *module, PyObject *args) {
    signal(SIGSEGV, say_and_die);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"_set_worker_signal_handlers", take, METH_VARARGS}, {NULL}};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "taker", NULL, -1, methods};

PyMODINIT_FUNC PyInit_taker(void) { return PyModule_Create(&definition); }
