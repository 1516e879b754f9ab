/* Part of _last_words.c: notes which children a worker or its descendant signals, and which it finds dead.
 * Only a parent is told how its child ended, and it is told on every kernel. */

#include <sys/wait.h>

#define EXITING 0x4
#define SECOND_LOOK_NANOSECONDS 10000000
/* A shell passes on its command's signal as an exit code, 128 higher. */
#define SHELL_SIGNALS 128

static PyObject *original_waitpid, *original_kill, *original_killpg, *original_take_signals, *original_sys_exit;
static PyObject *register_handler;

static int ended_by_signal(int signal_number, int code) {
    return signal_number ? signal_number != SIGPIPE : code > SHELL_SIGNALS && code < SHELL_SIGNALS + SIGNALS;
}

static void note_child_ended(pid_t pid, int signal_number, int code, const char *name, int reaped) {
    char record[320];
    Text text = {record, record + sizeof record};
    begin(&text, "child_ended"), put_field(&text, "child", pid);
    put_field(&text, signal_number ? "number" : "code", signal_number ? signal_number : code);
    if (*name) put(&text, ",\"child_name\":\""), put_plain(&text, name, strlen(name)), put(&text, "\"");
    put(&text, reaped ? ",\"reaped\":true" : "");
#ifdef SYS_gettid
    put(&text, syscall(SYS_gettid) == getpid() ? ",\"by_main_thread\":true" : "");
#endif
    put(&text, "}\n"), append_for_family(record, (size_t)(text.at - record));
}

/* Looks at a child that has ended, and leaves it to be reaped. Until then it still has its name. */
static int peek(pid_t pid, int options, siginfo_t *child, char name[NAME_SIZE]) {
    child->si_pid = 0;
    if (waitid(pid > 0 ? P_PID : P_ALL, pid > 0 ? (id_t)pid : 0, child, WEXITED | WNOWAIT | options)) return errno;
    int exited = child->si_code == CLD_EXITED;
    if (child->si_pid && ended_by_signal(exited ? 0 : child->si_status, child->si_status))
        read_name(child->si_pid, name);
    else
        child->si_pid = 0;
    return 0;
}

/* A worker that gives up on a dead child need not reap it first, and once it has left, Ray kills the others.
 * A child's pipes close a moment before it counts as ended, so a worker with children looks twice. */
static void note_unreaped_child(void) {
    siginfo_t child;
    char name[NAME_SIZE] = "";
    if (!family[0] || peek(-1, WNOHANG, &child, name)) return;
    if (!child.si_pid) nanosleep(&(struct timespec){.tv_nsec = SECOND_LOOK_NANOSECONDS}, NULL);
    if (!peek(-1, WNOHANG, &child, name) && child.si_pid)
        note_child_ended(child.si_pid, child.si_code == CLD_EXITED ? 0 : child.si_status, child.si_status, name, 0);
}

/* Stands in for sys.exit. */
static PyObject *raise_exit(PyObject *module, PyObject *args, PyObject *keywords) {
    if (getpid() == owner) note_unreaped_child();
    return PyObject_Call(original_sys_exit, args, keywords);
}

/* Whether the tuple is two ints. Any other argument is left to the original, since reading it may run Python. */
static int two_numbers(PyObject *tuple, long *first, long *second) {
    int overflows[2];
    if (!PyTuple_Check(tuple) || PyTuple_Size(tuple) != 2) return 0;
    if (!PyLong_Check(PyTuple_GetItem(tuple, 0)) || !PyLong_Check(PyTuple_GetItem(tuple, 1))) return 0;
    *first = PyLong_AsLongAndOverflow(PyTuple_GetItem(tuple, 0), &overflows[0]);
    *second = PyLong_AsLongAndOverflow(PyTuple_GetItem(tuple, 1), &overflows[1]);
    return !overflows[0] && !overflows[1] && *first == (int)*first && *second == (int)*second;
}

/* Stands in for os.waitpid. It waits as the original does: without the GIL, and running signal handlers. */
static PyObject *wait_for_child(PyObject *module, PyObject *args, PyObject *keywords) {
    long pid, options, status;
    siginfo_t child = {0};
    char name[NAME_SIZE] = "";
    int error = EINTR;
    if (!keywords && two_numbers(args, &pid, &options) && (pid > 0 || pid == -1) && !(options & ~WNOHANG))
        while (error == EINTR) {
            Py_BEGIN_ALLOW_THREADS
            error = peek((pid_t)pid, (int)options, &child, name);
            Py_END_ALLOW_THREADS
            if (error == EINTR && PyErr_CheckSignals()) return NULL;
        }
    PyObject *result = PyObject_Call(original_waitpid, args, keywords);
    if (!result || !two_numbers(result, &pid, &status) || pid <= 0) return result;
    int ending = (int)status, signal_number = WIFSIGNALED(ending) ? WTERMSIG(ending) : 0;
    int code = WIFEXITED(ending) ? WEXITSTATUS(ending) : 0;
    if (ended_by_signal(signal_number, code))
        note_child_ended((pid_t)pid, signal_number, code, pid == child.si_pid ? name : "", 1);
    return result;
}

/* A clean-up also signals the child whose death set it off. The flags are the ninth field of the file. */
static int is_ending(pid_t pid) {
    char stat[512];
    const char *field = read_of_process(pid, "/stat", stat, sizeof stat) ? strrchr(stat, ')') : NULL;
    for (int skipped = 0; field && skipped < 7; skipped++) field = strchr(field + 1, ' ');
    return field && strtoul(field, NULL, 10) & EXITING;
}

/* Before the signal is sent, since it may be sent to this process too. */
static void note_sending(PyObject *args, int to_group) {
    long pid, number;
    char record[256];
    Text text = {record, record + sizeof record};
    if (!two_numbers(args, &pid, &number)) return;
    if (number != SIGTERM && number != SIGKILL && number != SIGINT && number != SIGHUP && number != SIGQUIT) return;
    to_group |= pid <= 0;
    if (!to_group && is_ending((pid_t)pid)) return;
    begin(&text, "signal_sent"), put_field(&text, "number", number);
    if (!to_group) put_field(&text, "to", pid);
    put(&text, "}\n"), append_for_family(record, (size_t)(text.at - record));
}

static PyObject *signal_process(PyObject *module, PyObject *args, PyObject *keywords) {
    note_sending(args, 0);
    return PyObject_Call(original_kill, args, keywords);
}

static PyObject *signal_group(PyObject *module, PyObject *args, PyObject *keywords) {
    note_sending(args, 1);
    return PyObject_Call(original_killpg, args, keywords);
}

/* Has faulthandler take a signal that nobody uses, keeps its handler, and gives the signal back at once. */
static void borrow_handler(void) {
#ifdef SIGRTMAX
    struct sigaction before, lent;
    int number = SIGRTMAX - 1;
    if (dump_python_stack || lent_handler || !register_handler) return;
    if (sigaction(number, NULL, &before) || before.sa_handler != SIG_DFL) return;
    /* It runs no Python code, so no error here is the job's. */
    PyObject *result = PyObject_CallFunction(register_handler, "iii", number, STACK_DESCRIPTOR, 0);
    if (result && !sigaction(number, &before, &lent)) lent_handler = lent.sa_handler, lent_signal = number;
    Py_XDECREF(result);
    PyErr_Clear();
#endif
}

static PyObject *lend_faulthandler(PyObject *module, PyObject *function) {
    Py_INCREF(function);
    register_handler = function;
    Py_RETURN_NONE;
}

/* Stands in for the function with which a DataLoader's worker takes these signals, and so removes us. */
static PyObject *take_signals(PyObject *module, PyObject *args, PyObject *keywords) {
    static const int taken[] = {SIGSEGV, SIGBUS, SIGFPE, SIGTERM};
    PyObject *result = PyObject_Call(original_take_signals, args, keywords);
    if (!result || !is_child()) return result;
    borrow_handler();
    handlers_end_it = 1;
    for (size_t index = 0; index < sizeof taken / sizeof *taken; index++) {
        int number = taken[index], wanted = over_handler[number];
        over_handler[number] = 1, place_handler(number), over_handler[number] = wanted;
    }
    return result;
}

static PyObject *join_family(PyObject *module, PyObject *args) {
    const char *path;
    if (!PyArg_ParseTuple(args, "y", &path)) return NULL;
    dump_python_stack = (void (*)(int, PyThreadState *))dlsym(RTLD_DEFAULT, "_Py_DumpTraceback");
    strncpy(family, path, sizeof family - 1);
    Py_RETURN_NONE;
}

static PyObject *note_for_family(PyObject *module, PyObject *line) {
    char *bytes;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(line, &bytes, &size)) return NULL;
    Py_BEGIN_ALLOW_THREADS
    append_for_family(bytes, (size_t)size);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}
