/* Runs python/sonde/_launch.py in the program's own interpreter, or says why it cannot. */
#include "target/probes/python/launch.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <link.h>

#include "core/python.h"
#include "target/probes/interpose/real_dlsym.h"
#include "target/recorder/recorder.h"

typedef struct python_object object;

/* The part of CPython's API that is used. It is the same in every version that is watched. */
struct python {
    int (*PyGILState_Check)(void);
    object *(*Py_BuildValue)(const char *format, ...);
    /* Not PyRun_String(): after Ctrl-C, that makes Python die of it even if the program goes on. */
    object *(*Py_CompileString)(const char *source, const char *name, int start);
    object *(*PyEval_EvalCode)(object *code, object *globals, object *locals);
    void (*Py_DecRef)(object *);
    int (*PyErr_ExceptionMatches)(object *kind);
    void (*PyErr_Fetch)(object **kind, object **error, object **traceback);
    void (*PyErr_NormalizeException)(object **kind, object **error, object **traceback);
    void (*PyErr_Clear)(void);
    object *(*PyObject_ASCII)(object *);
    const char *(*PyUnicode_AsUTF8)(object *);
    object **PyExc_Exception;
};

enum {
    PY_FILE_INPUT = 257
};

static const char RUN_LAUNCHER[] =
    "import os\n"
    "__file__ = os.path.join(os.path.dirname(os.fsdecode(probe)), '" PYTHON_LAUNCHER "')\n"
    "with open(__file__, 'rb') as file:\n"
    "    source = file.read()\n"
    "exec(compile(source, __file__, 'exec'))\n";

static const char REINSTALL[] =
    "Check that Sonde's lib folder is whole, and that no module of the program's has the name of "
    "one in Python's standard library.";

static bool find_api(struct python *python)
{
#define FIND(name) (python->name = real_dlsym(RTLD_DEFAULT, #name))
    return FIND(PyGILState_Check) && FIND(Py_BuildValue) && FIND(Py_CompileString) &&
           FIND(PyEval_EvalCode) && FIND(Py_DecRef) && FIND(PyErr_ExceptionMatches) &&
           FIND(PyErr_Fetch) && FIND(PyErr_NormalizeException) && FIND(PyErr_Clear) &&
           FIND(PyObject_ASCII) && FIND(PyUnicode_AsUTF8) && FIND(PyExc_Exception);
#undef FIND
}

static void say_unwatched(const char *runtime, const char *cause, const char *hint)
{
    char message[512];
    snprintf(message, sizeof message, "Python loaded %s, but Sonde could not watch it: %.400s.",
             runtime, cause);
    recorder_notice("unwatched-runtime", true, message, hint);
}

/* Takes the exception away. */
static void say_exception(const struct python *python, const char *runtime)
{
    object *kind = NULL;
    object *error = NULL;
    object *traceback = NULL;
    python->PyErr_Fetch(&kind, &error, &traceback);
    python->PyErr_NormalizeException(&kind, &error, &traceback);
    object *words = python->PyObject_ASCII(error);
    const char *cause = words ? python->PyUnicode_AsUTF8(words) : NULL;
    say_unwatched(runtime, cause ? cause : "an exception", REINSTALL);
    python->PyErr_Clear();
    object *owned[] = {words, kind, error, traceback};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        python->Py_DecRef(owned[i]);
}

static bool run_launcher(const struct python *python, const char *runtime)
{
    Dl_info probe = {.dli_fname = ""};
    dladdr(RUN_LAUNCHER, &probe);
    object *globals =
        python->Py_BuildValue("{s:s,s:y}", "__name__", "sonde_launch", "probe", probe.dli_fname);
    object *code =
        globals ? python->Py_CompileString(RUN_LAUNCHER, "<sonde>", PY_FILE_INPUT) : NULL;
    object *result = code ? python->PyEval_EvalCode(code, globals, globals) : NULL;
    bool was_interrupted = !result && !python->PyErr_ExceptionMatches(*python->PyExc_Exception);
    if (!result && !was_interrupted)
        say_exception(python, runtime);
    python->Py_DecRef(result);
    python->Py_DecRef(code);
    python->Py_DecRef(globals);
    return !was_interrupted;
}

static bool launch(const char *runtime)
{
    const char *(*get_version)(void) = real_dlsym(RTLD_DEFAULT, "Py_GetVersion");
    const char *version = get_version ? get_version() : NULL;
    struct python python;
    if (version && python_is_too_old(version)) {
        char cause[64];
        snprintf(cause, sizeof cause, "this is Python %.*s", (int)strcspn(version, " "), version);
        say_unwatched(runtime, cause, PYTHON_TOO_OLD);
    } else if (!version || !find_api(&python) || !python.PyGILState_Check()) {
        say_unwatched(runtime, "CPython's functions are out of reach",
                      "Run the program with an ordinary `python`.");
    } else {
        return run_launcher(&python, runtime);
    }
    return true;
}

static const char *runtime_in(void *handle)
{
    struct link_map *map = NULL;
    if (dlinfo(handle, RTLD_DI_LINKMAP, &map) != 0)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(PYTHON_RUNTIMES); i++) {
        if (fnmatch(PYTHON_RUNTIMES[i].extension, map->l_name, 0) == 0)
            return PYTHON_RUNTIMES[i].name;
    }
    return NULL;
}

bool python_looks_up(void *handle, const char *name)
{
    /* The second is how Python 2 names PyTorch's. */
    if (!(starts_with(name, "PyInit_") || strcmp(name, "init_C") == 0) || !SONDE_RECORDING())
        return true;
    /* Not OWN_WORK: the modules of the standard library that this imports become the program's. */
    int saved_errno = errno;
    const char *runtime = runtime_in(handle);
    bool goes_on = !runtime || python_is_off() || launch(runtime);
    errno = saved_errno;
    return goes_on;
}
