/* Looks for libggml in a folder, and beside the library that a program links. */
#include "tool/replay/installation.h"

#include <libgen.h>

#include "tool/base/files.h"
#include "tool/doctor/program.h"

static const char LIBRARY[] = "libggml.so";

/* A package that is not for developers has only the name with a version. */
static const char *library_in(const char *folder)
{
    static const char *const subfolders[] = {"", "/lib", "/lib64", "/bin"};
    static const char *const versions[] = {"", ".1", ".0"};
    for (size_t i = 0; i < COUNT_OF(subfolders); i++) {
        for (size_t k = 0; k < COUNT_OF(versions); k++) {
            const char *path =
                format("%s%s/%s%s", absolute_path(folder), subfolders[i], LIBRARY, versions[k]);
            if (file_size(path) >= 0)
                return path;
        }
    }
    return NULL;
}

static const char *library_of_program(const char *command)
{
    struct program program = program_find(command);
    program_look_inside(&program);
    return program.ggml ? library_in(dirname(format("%s", program.ggml))) : NULL;
}

const char *ggml_library_of(const char *wanted, const char **problem)
{
    static const char *const programs[] = {"llama-cli", "llama-completion", "llama-server",
                                           "whisper-cli"};
    for (size_t i = 0; !wanted && i < COUNT_OF(programs); i++) {
        const char *path = library_of_program(programs[i]);
        if (path)
            return path;
    }
    if (!wanted)
        return LIBRARY;
    bool is_library = strstr(wanted, ".so") && file_size(wanted) >= 0;
    const char *path = is_folder(wanted) ? library_in(wanted) : library_of_program(wanted);
    if (is_library && (!path || strstr(wanted, LIBRARY)))
        path = absolute_path(wanted);
    if (!path)
        *problem = format("%s neither holds nor links %s", wanted, LIBRARY);
    return path;
}
