/* The names of ggml's entry points, of thread pools and of the system's libraries. */
#include "tool/dialect/functions.h"

#include <fnmatch.h>

static const struct {
    const char *name;
    const char *library;
    unsigned traits;
} patterns[] = {
    {"ggml_graph_compute*", "*", FUNCTION_RUNS_GRAPH},
    {"ggml_backend_graph_compute*", "*", FUNCTION_RUNS_GRAPH},
    {"ggml_backend_sched_graph_compute*", "*", FUNCTION_RUNS_GRAPH},
    {"ggml_backend_sched_synchronize", "*", FUNCTION_RUNS_GRAPH},
    {"ggml_backend_synchronize", "*", FUNCTION_RUNS_GRAPH},

    {"ggml_graph_compute_secondary_thread", "*", FUNCTION_OF_WORKERS},
    {"gomp_thread_start", "*", FUNCTION_OF_WORKERS},
    {"*", "libggml-cpu*", FUNCTION_OF_WORKERS},
    {"*", "libgomp*", FUNCTION_OF_WORKERS},
    {"*", "libomp*", FUNCTION_OF_WORKERS},
    {"*", "libiomp*", FUNCTION_OF_WORKERS},
    {"*", "lib*openblas*", FUNCTION_OF_WORKERS},
    {"*", "libblis*", FUNCTION_OF_WORKERS},

    {"*", "libc.so*", FUNCTION_OF_SYSTEM},
    {"*", "libc-2*", FUNCTION_OF_SYSTEM},
    {"*", "libm.so*", FUNCTION_OF_SYSTEM},
    {"*", "libpthread*", FUNCTION_OF_SYSTEM},
    {"*", "libstdc++*", FUNCTION_OF_SYSTEM},
    {"*", "libc++*", FUNCTION_OF_SYSTEM},
    {"*", "libgcc_s*", FUNCTION_OF_SYSTEM},
    {"*", "ld-linux*", FUNCTION_OF_SYSTEM},
    {"*", "\\[vdso]", FUNCTION_OF_SYSTEM},
    {"std::*", "*", FUNCTION_OF_SYSTEM},
    {"__gnu_cxx::*", "*", FUNCTION_OF_SYSTEM},
    {"start_thread", "*", FUNCTION_OF_SYSTEM}, /* in a program that is linked statically */
    {"*clone3", "*", FUNCTION_OF_SYSTEM},
    {"__clone", "*", FUNCTION_OF_SYSTEM},

    {"*+0x*", "*", FUNCTION_WITHOUT_NAME},
    {"*", "libsonde*", FUNCTION_OF_SONDE},
    {"*", "python3*", FUNCTION_OF_CPYTHON},
    {"*", "libpython3*", FUNCTION_OF_CPYTHON},
    {"*", "*.py", FUNCTION_IN_PYTHON},
    {"*", "<*>", FUNCTION_IN_PYTHON},
};

unsigned function_traits(const char *name, const char *library)
{
    unsigned traits = 0;
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        if (fnmatch(patterns[i].library, library, 0) == 0 &&
            fnmatch(patterns[i].name, name, 0) == 0)
            traits |= patterns[i].traits;
    }
    return traits;
}
