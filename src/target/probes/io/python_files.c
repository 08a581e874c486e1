/* Goes by a file's name and its folder's, so a model that a package ships keeps its own name. */
#include "target/probes/io/python_files.h"

/* NULL in any other program. */
extern int Py_IsInitialized(void) __attribute__((weak, visibility("default")));

static const struct {
    const char *folder_end;
    const char *name_end;
} IMPORTED[] = {
    {"", ".py"},
    {"", ".pyc"},
    {"/__pycache__", ""}, /* bytecode is written under a passing name */
    {".dist-info", ""},
    {".egg-info", ""},
    {"-packages", ".egg-info"},
    {"/site-packages", ".pth"}, /* elsewhere, that is a PyTorch checkpoint */
    {"/dist-packages", ".pth"},
};

bool is_python_import(struct text path)
{
    const char *slash = Py_IsInitialized ? memrchr(path.bytes, '/', path.size) : NULL;
    struct text folder = {path.bytes, slash ? (size_t)(slash - path.bytes) : 0};
    for (size_t i = 0; slash && i < COUNT_OF(IMPORTED); i++) {
        if (ends_with(folder, IMPORTED[i].folder_end) && ends_with(path, IMPORTED[i].name_end))
            return true;
    }
    return false;
}
