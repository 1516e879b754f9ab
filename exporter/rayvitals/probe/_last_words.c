/* Notes who sent a signal and which code was passed to exit() or os._exit(), then lets things take their
 * course. Everything reached from a handler is async-signal-safe, and nothing here runs Python code. */
#define Py_LIMITED_API 0x030A0000
#include <Python.h>

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SIGNALS 32
#define SLOTS 8
#define SURVIVED_NOTES 2048
#define EXIT_FRAMES 24
#define NAME_SIZE 32
#define STACK_DESCRIPTOR 1000
/* The agent deletes a full segment once it has read it. `probe/family.py` has the same two numbers. */
#define FAMILY_SEGMENTS 4
#define FAMILY_SEGMENT_BYTES (256 * 1024)
/* `rayvitals run` queues the signals that it passes on, with this mark above the first sender's pid. */
#define FORWARDED 0x72760000u

static int spool = -1;
static struct stat spool_file;
static char spool_path[PATH_MAX];
static pid_t owner;
/* In a worker and its descendants: the path of their shared notes, less the number of the segment. */
static char family[PATH_MAX - 2];
static volatile sig_atomic_t notes, dying, noted_unwatched, handlers_end_it;
static PyObject *original_signal, *original_exit, *original_execv, *original_execve;
/* What faulthandler prints a stack with. Only Python 3.11 and 3.12 export it. */
static void (*dump_python_stack)(int, PyThreadState *);
/* Failing that: a handler of faulthandler's that prints to STACK_DESCRIPTOR, and the signal that it expects. */
static void (*lent_handler)(int);
static int lent_signal;

/* One slot for each handler that we were put in front of. A library that saved an older handler of
 * ours and chains to it reaches an older slot, so no chain can loop. */
static struct sigaction previous[SIGNALS][SLOTS];
static int slots_used[SIGNALS];
/* Whether to go in front of a signal's handler, and in front of its default action. */
static int over_handler[SIGNALS], over_default[SIGNALS];

typedef struct {
    char *at, *end;
} Text;

static void put(Text *text, const char *words) {
    while (*words && text->at < text->end) *text->at++ = *words++;
}

static void put_number(Text *text, long long number, int width) {
    char digits[24];
    int count = 0;
    if (number < 0) put(text, "-"), number = -number;
    do digits[count++] = (char)('0' + number % 10); while ((number /= 10) || count < width);
    while (count && text->at < text->end) *text->at++ = digits[--count];
}

/* Inside a JSON string. Bytes up to `highest` pass: '~' for bytes of any kind, 0xff for valid UTF-8. */
static void put_bytes(Text *text, const char *bytes, size_t size, unsigned char highest) {
    for (; size && text->at < text->end; size--, bytes++) {
        unsigned char byte = (unsigned char)*bytes;
        if (byte == '\n' || byte == '"' || byte == '\\') {
            if (text->end - text->at >= 2) *text->at++ = '\\', *text->at++ = byte == '\n' ? 'n' : *bytes;
        } else {
            *text->at++ = byte < ' ' || byte > highest ? '?' : *bytes;
        }
    }
}

static void put_plain(Text *text, const char *bytes, size_t size) { put_bytes(text, bytes, size, '~'); }

static void put_field(Text *text, const char *name, long long number) {
    put(text, ",\""), put(text, name), put(text, "\":"), put_number(text, number, 1);
}

static int is_child(void) { return family[0] && getpid() != owner; }

/* Reads one of a process's files in /proc as a string, and returns its length. */
static size_t read_of_process(pid_t pid, const char *name, char *into, size_t room) {
    char path[40] = {0};
    Text in_path = {path, path + sizeof path - 1};
    put(&in_path, "/proc/"), put_number(&in_path, pid, 1), put(&in_path, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? 0 : read(file, into, room - 1);
    if (file >= 0) close(file);
    into[size > 0 ? size : 0] = 0;
    return size > 0 ? (size_t)size : 0;
}

static void read_name(pid_t pid, char name[NAME_SIZE]) {
    size_t size = read_of_process(pid, "/comm", name, NAME_SIZE);
    if (size) name[size - 1] = 0;
}

static void put_name(Text *text, const char *field, pid_t pid) {
    char name[NAME_SIZE];
    read_name(pid, name);
    if (!*name) return;
    put(text, ",\""), put(text, field), put(text, "\":\""), put_plain(text, name, strlen(name)), put(text, "\"");
}

/* To the first segment that has room. No descriptor stays open, so a child inherits none and closes none. */
static void append_for_family(const char *bytes, size_t size) {
    char path[PATH_MAX];
    struct stat file;
    size_t length = strlen(family);
    memcpy(path, family, length), path[length + 1] = 0;
    for (int segment = 0, written = 0; length && !written && segment < FAMILY_SEGMENTS; segment++) {
        path[length] = (char)('0' + segment);
        int to = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0660);
        if (to < 0) return;
        if ((written = !fstat(to, &file) && file.st_size < FAMILY_SEGMENT_BYTES)) {
            if (!file.st_size) fchmod(to, 0660);
            while (write(to, bytes, size) < 0 && errno == EINTR) continue;
        }
        close(to);
    }
}

static void begin(Text *text, const char *kind) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    put(text, "\n{\"kind\":\""), put(text, kind), put(text, "\",\"v\":2");
    put_field(text, "time", now.tv_sec), put(text, "."), put_number(text, now.tv_nsec / 1000, 6);
    if (is_child()) put_field(text, "pid", getpid()), put_name(text, "process", getpid());
}

static void finish(Text *text, const char *start) {
    struct stat file;
    put(text, "}\n");
    if (is_child()) {
        append_for_family(start, (size_t)(text->at - start));
        return;
    }
    /* The job may have closed our descriptor and opened a file of its own under that number. */
    int kept = !fstat(spool, &file) && file.st_ino == spool_file.st_ino && file.st_dev == spool_file.st_dev;
    int to = kept ? spool : open(spool_path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (to < 0) return;
    while (write(to, start, (size_t)(text->at - start)) < 0 && errno == EINTR) continue;
    if (!kept) close(to);
}

/* Read now, because a sender such as kill(1) is gone a moment later. */
static void put_sender(Text *text, pid_t pid) {
    put_field(text, "sender_pid", pid), put_name(text, "sender_name", pid);
}

static void put_origin(Text *text, const siginfo_t *info) {
    put_field(text, "code", info->si_code);
    uint64_t value = (uintptr_t)info->si_value.sival_ptr;
    if (info->si_code == SI_QUEUE && value >> 32 == FORWARDED)
        put_sender(text, (pid_t)(value & 0xffffffffu));
    else if (info->si_code == SI_USER || info->si_code == SI_QUEUE)
        put_sender(text, info->si_pid);
#ifdef SI_TKILL
    else if (info->si_code == SI_TKILL && info->si_pid != getpid())
        put_sender(text, info->si_pid);
#endif
}

static void note_signal(int number, const siginfo_t *info, int fatal) {
    char record[320];
    Text text = {record, record + sizeof record};
    begin(&text, "signal"), put_field(&text, "number", number);
    put(&text, fatal ? ",\"fatal\":true" : "");
    if (info) put_origin(&text, info);
    finish(&text, record);
}

/* Ray prints it too, but while it rotates logs it can lose the end of a crashed worker's output. */
static void put_python_stack(Text *text) {
    static char stack[4096];
    int ends[2];
    PyThreadState *thread = Py_IsInitialized() ? PyGILState_GetThisThreadState() : NULL;
    if (!thread || !(dump_python_stack || lent_handler) || pipe(ends)) return;
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    if (dump_python_stack) {
        dump_python_stack(ends[1], thread);
    } else {
        /* If the job has a file under that number, the copy gets another and nothing is printed. */
        int copy = fcntl(ends[1], F_DUPFD, STACK_DESCRIPTOR);
        if (copy == STACK_DESCRIPTOR) lent_handler(lent_signal);
        close(copy);
    }
    close(ends[1]);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    ssize_t size = read(ends[0], stack, sizeof stack);
    close(ends[0]);
    if (size > 0) put(text, ",\"stack\":\""), put_plain(text, stack, (size_t)size), put(text, "\"");
}

/* Ray's crash banner has addresses but no libraries, and the map dies with the process. */
static void note_libraries(uintptr_t fault) {
    static char record[96 * 1024], chunk[4096], line[512];
    Text text = {record, record + sizeof record - 8};
    size_t length = 0;
    ssize_t size;
    int file = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    begin(&text, "libraries"), put_python_stack(&text);
    if (fault && fault <= LLONG_MAX) put_field(&text, "fault", (long long)fault);
    put(&text, ",\"text\":\"");
    while ((size = read(file, chunk, sizeof chunk)) > 0)
        for (ssize_t index = 0; index < size; index++) {
            if (chunk[index] != '\n') {
                if (length < sizeof line - 1) line[length++] = chunk[index];
                continue;
            }
            line[length] = 0, length = 0;
            const char *mode = strchr(line, ' '), *name = strrchr(line, '/');
            if (!mode || !name || mode[3] != 'x') continue;
            put_plain(&text, line, (size_t)(mode + 1 - line));
            put_plain(&text, name + 1, strlen(name + 1)), put(&text, "/");
        }
    close(file);
    text.end += 8;
    put(&text, "\""), finish(&text, record);
}

static int is_fault(int number) {
    return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL;
}

/* The instruction that faulted, or 0. It is all the native stack there is where no handler prints one. */
static uintptr_t fault_address(const siginfo_t *info, const void *context) {
    if (!info || info->si_code <= 0 || !context) return 0;
#if defined(__linux__) && defined(__x86_64__)
    return (uintptr_t)((const ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
#elif defined(__linux__) && defined(__aarch64__)
    return (uintptr_t)((const ucontext_t *)context)->uc_mcontext.pc;
#else
    return 0;
#endif
}

/* Pools signal their children all the time, and the parent has noted that already. */
static int is_worth_a_note(int number, const siginfo_t *info) {
    if (!is_child()) return getpid() == owner;
    return number != SIGTERM || !info || info->si_code != SI_USER || info->si_pid != getppid();
}

typedef void (*Handler)(int, siginfo_t *, void *);
static const Handler handlers[SLOTS];

static void handle(int slot, int number, siginfo_t *info, void *context) {
    int saved_errno = errno;
    const struct sigaction *next = &previous[number][slot];
    struct sigaction installed;
    /* Otherwise a later handler is calling us as its predecessor, perhaps with no siginfo at all. */
    int from_kernel = !sigaction(number, NULL, &installed) && installed.sa_sigaction == handlers[slot];
    int by_default = next->sa_handler == SIG_DFL;
    /* A library that put us back with signal() has dropped SA_SIGINFO, and `info` points at nothing. */
    const siginfo_t *origin = from_kernel && installed.sa_flags & SA_SIGINFO ? info : NULL;
    if (from_kernel && is_worth_a_note(number, origin) && (by_default || notes < SURVIVED_NOTES)) {
        notes++;
        /* The first process of a container outlives a signal that it does not handle. */
        note_signal(number, origin, by_default && (getpid() != 1 || is_fault(number)));
        if ((by_default || handlers_end_it) && (is_fault(number) || number == SIGABRT) && !dying++)
            note_libraries(fault_address(origin, context));
    }
    errno = saved_errno;
    if (!by_default) {
        if (next->sa_flags & SA_SIGINFO) next->sa_sigaction(number, info, context);
        else next->sa_handler(number);
    } else if (from_kernel || is_fault(number)) {
        /* A handler that calls its predecessor skips SIG_DFL, so for that caller we do nothing either. */
        sigaction(number, next, NULL);
        raise(number);
    }
}

#define HANDLER(slot) \
    static void handle_##slot(int number, siginfo_t *info, void *context) { handle(slot, number, info, context); }
HANDLER(0) HANDLER(1) HANDLER(2) HANDLER(3) HANDLER(4) HANDLER(5) HANDLER(6) HANDLER(7)
static const Handler handlers[SLOTS] = {
    handle_0, handle_1, handle_2, handle_3, handle_4, handle_5, handle_6, handle_7,
};

/* Puts our handler where it is wanted, and takes it away from a default action where it is not.
 * Returns whether the signal is left to its default action, and so would end the process without a note. */
static int place_handler(int number) {
    int slot;
    struct sigaction found, ours;
    if (sigaction(number, NULL, &found)) return 0;
    for (slot = 0; slot < SLOTS; slot++) {
        if (found.sa_sigaction != handlers[slot]) continue;
        if (over_default[number] || previous[number][slot].sa_handler != SIG_DFL) return 0;
        return !sigaction(number, &previous[number][slot], NULL);
    }
    int by_default = found.sa_handler == SIG_DFL;
    /* An ignored signal stays ignored across exec, which nohup relies on; a handled one does not. */
    if (found.sa_handler == SIG_IGN || found.sa_flags & SA_RESETHAND) return by_default;
    if (!(by_default ? over_default : over_handler)[number]) return by_default;
    for (slot = 0; slot < slots_used[number]; slot++)
        if (previous[number][slot].sa_handler == found.sa_handler) break;
    if (slot == SLOTS) return by_default;
    if (slot == slots_used[number]) previous[number][slots_used[number]++] = found;
    ours = found;
    ours.sa_sigaction = handlers[slot];
    ours.sa_flags |= SA_SIGINFO | (by_default ? SA_ONSTACK | SA_RESTART : 0);
    sigaction(number, &ours, NULL);
    return 0;
}

/* The agent takes a death without a note for a SIGKILL, unless it is told that other ends could be silent too. */
static void note_unwatched(void) {
    char record[128];
    Text text = {record, record + sizeof record};
    if (noted_unwatched || getpid() != owner) return;
    noted_unwatched = 1;
    begin(&text, "unwatched"), finish(&text, record);
}

static void keep_watching(int number) {
    int common = is_fault(number) || number == SIGABRT || number == SIGTERM || number == SIGINT || number == SIGPIPE;
    if (place_handler(number) && common) note_unwatched();
}

/* These stand in for os.execv and os.execve. The program that takes over the process notes nothing. */
static PyObject *execute(PyObject *module, PyObject *args, PyObject *keywords) {
    note_unwatched();
    return PyObject_Call(original_execv, args, keywords);
}

static PyObject *execute_with_env(PyObject *module, PyObject *args, PyObject *keywords) {
    note_unwatched();
    return PyObject_Call(original_execve, args, keywords);
}

static PyObject *watch(PyObject *module, PyObject *args) {
    int number, handler, default_action;
    if (!PyArg_ParseTuple(args, "ipp", &number, &handler, &default_action)) return NULL;
    if (number < 1 || number >= SIGNALS) Py_RETURN_NONE;
    over_handler[number] = handler, over_default[number] = default_action;
    keep_watching(number);
    Py_RETURN_NONE;
}

/* Stands in for _signal.signal, which replaces our handler along with the old one. */
static PyObject *set_handler(PyObject *module, PyObject *args) {
    PyObject *replaced = PyObject_CallObject(original_signal, args);
    if (!replaced || !PyLong_Check(PyTuple_GetItem(args, 0))) return replaced;
    long number = PyLong_AsLong(PyTuple_GetItem(args, 0));
    if (number > 0 && number < SIGNALS && (getpid() == owner || is_child())) keep_watching((int)number);
    return replaced;
}

#include "_children.h"

static void put_attribute(Text *text, PyObject *object, const char *name) {
    Py_ssize_t size;
    PyObject *value = PyObject_GetAttrString(object, name);
    const char *bytes = value ? PyUnicode_AsUTF8AndSize(value, &size) : NULL;
    if (bytes && size < text->end - text->at) put_bytes(text, bytes, (size_t)size, 0xff);
    PyErr_Clear();
}

/* The process is about to end, so no reference is given back. */
static void note_python_exit(long code) {
    static char record[8192];
    Text text = {record, record + sizeof record - 8};
    /* A collection would run the job's finalizers. */
    PyGC_Disable();
    PyObject *frame = (PyObject *)PyEval_GetFrame();
    PyObject *name = frame ? PyDict_GetItemString(PyEval_GetGlobals(), "__name__") : NULL;
    const char *module = name && PyUnicode_Check(name) ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
    begin(&text, "exit"), put(&text, ",\"call\":\"os._exit\""), put_field(&text, "code", code & 0xff);
    put(&text, module && !strncmp(module, "ray.", 4) ? ",\"by_ray\":true" : ""), put(&text, ",\"stack\":\"");
    for (int depth = 0; frame && frame != Py_None && depth < EXIT_FRAMES && text.end - text.at > 512; depth++) {
        PyObject *function = (PyObject *)PyFrame_GetCode((PyFrameObject *)frame);
        text.end -= 2;
        put_attribute(&text, function, "co_filename");
        put(&text, ":"), put_number(&text, PyFrame_GetLineNumber((PyFrameObject *)frame), 1), put(&text, " in ");
        put_attribute(&text, function, "co_name");
        text.end += 2, put(&text, "\\n");
        frame = PyObject_GetAttrString(frame, "f_back");
    }
    PyErr_Clear();
    text.end += 8;
    put(&text, "\""), finish(&text, record);
}

/* Stands in for os._exit. In Python code a pending signal handler could run and raise, and a forked child
 * would then not exit but go on as a second copy of its parent. */
static PyObject *exit_at_once(PyObject *module, PyObject *args, PyObject *keywords) {
    static char *names[] = {"status", NULL};
    int overflow;
    PyObject *status;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O:_exit", names, &status)) return NULL;
    if (!(status = PyNumber_Index(status))) return NULL;
    long code = PyLong_AsLongAndOverflow(status, &overflow);
    if (getpid() == owner && !overflow && code == (int)code) note_unreaped_child(), note_python_exit(code);
    return PyObject_CallFunction(original_exit, "N", status);
}

/* Returns a built-in with the original's name, signature and text, which pickles as `module_name`'s. */
static PyObject *stand_in(PyObject *module, PyObject *args) {
#define WITH_KEYWORDS(function) (PyCFunction)(void *)function, METH_VARARGS | METH_KEYWORDS
    static struct {
        PyMethodDef definition;
        PyObject **original;
    } known[] = {
        {{"signal", set_handler, METH_VARARGS}, &original_signal},
        {{"_exit", WITH_KEYWORDS(exit_at_once)}, &original_exit},
        {{"execv", WITH_KEYWORDS(execute)}, &original_execv},
        {{"execve", WITH_KEYWORDS(execute_with_env)}, &original_execve},
        {{"exit", WITH_KEYWORDS(raise_exit)}, &original_sys_exit},
        {{"waitpid", WITH_KEYWORDS(wait_for_child)}, &original_waitpid},
        {{"kill", WITH_KEYWORDS(signal_process)}, &original_kill},
        {{"killpg", WITH_KEYWORDS(signal_group)}, &original_killpg},
        {{"_set_worker_signal_handlers", WITH_KEYWORDS(take_signals)}, &original_take_signals},
    };
    PyObject *original, *home, *module_name;
    const char *name, *text;
    if (!PyArg_ParseTuple(args, "OsOUs", &original, &name, &home, &module_name, &text)) return NULL;
    Py_INCREF(original);
    for (size_t index = 0; index < sizeof known / sizeof *known; index++) {
        /* Only once, or it would call itself. A worker's child may go on to become a driver. */
        if (strcmp(known[index].definition.ml_name, name) || *known[index].original) continue;
        *known[index].original = original;
        known[index].definition.ml_doc = strdup(text);
        return PyCFunction_NewEx(&known[index].definition, home, module_name);
    }
    return original;
}

static void note_exit(int code, void *known) {
    char record[128];
    Text text = {record, record + sizeof record};
    if (getpid() != owner) return;
    begin(&text, "exit"), put(&text, ",\"call\":\"exit\"");
    if (known) put_field(&text, "code", code & 0xff);
    finish(&text, record);
}

#ifndef __GLIBC__
static void note_exit_without_code(void) { note_exit(0, NULL); }
#endif

static PyObject *precedes_default(PyObject *module, PyObject *args) {
    int number;
    if (!PyArg_ParseTuple(args, "i", &number)) return NULL;
    for (int slot = 0; number > 0 && number < SIGNALS && slot < slots_used[number]; slot++)
        if (previous[number][slot].sa_handler == SIG_DFL) Py_RETURN_TRUE;
    Py_RETURN_FALSE;
}

static PyObject *attach(PyObject *module, PyObject *args) {
    int descriptor;
    const char *path;
    if (!PyArg_ParseTuple(args, "iy", &descriptor, &path)) return NULL;
    if (fstat(descriptor, &spool_file)) return PyErr_SetFromErrno(PyExc_OSError);
    dump_python_stack = (void (*)(int, PyThreadState *))dlsym(RTLD_DEFAULT, "_Py_DumpTraceback");
    strncpy(spool_path, path, sizeof spool_path - 1);
#ifdef __GLIBC__
    if (!owner) on_exit(note_exit, &owner);
#else
    if (!owner) atexit(note_exit_without_code);
#endif
    spool = descriptor, owner = getpid(), notes = noted_unwatched = 0;
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"attach", attach, METH_VARARGS, "Write notes to this descriptor, or to this path once it is closed."},
    {"precedes_default", precedes_default, METH_VARARGS, "Whether we were put before its default action."},
    {"watch", watch, METH_VARARGS, "Go in front of this signal's handlers, its default action, or neither."},
    {"stand_in", stand_in, METH_VARARGS, "Make the replacement of one of the built-ins that we know."},
    {"join_family", join_family, METH_VARARGS, "Write notes on children, and a child's own, under this path."},
    {"lend_faulthandler", lend_faulthandler, METH_O, "Keep faulthandler.register, to get at a stack with."},
    {"note_for_family", note_for_family, METH_O, "Append this line to the family's notes."},
    {NULL, NULL, 0, NULL},
};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_last_words", NULL, -1, methods};

PyMODINIT_FUNC PyInit__last_words(void) { return PyModule_Create(&definition); }
