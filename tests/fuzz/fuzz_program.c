/* A program's ELF headers or "#!" line, its symbols and patches, and a C++ symbol.  Nothing is run.
 *
 * Parser: tool/doctor/program.c tool/symbols/demangle.c tool/patch/object.c tool/patch/plan.c
 * Parser: tool/patch/x86.c tool/patch/arm64.c */
#include <fcntl.h>

#include "fuzz.h"
#include "tool/doctor/program.h"
#include "tool/patch/plan.h"
#include "tool/symbols/demangle.h"

static void plan(const char *path)
{
    static const char *const names[] = {"ggml_backend_sched_alloc_graph", "ggml_barrier",
                                        "ggml_backend_graph_compute_async"};
    struct map hooked = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        map_number(&hooked, text_of(names[i]));
    int file = open(path, O_RDONLY | O_CLOEXEC);
    fuzz_close_later(file);
    plan_patches(file, path, &hooked, (struct patch_request){0});
}

void fuzz(struct text input)
{
    const char *path = fuzz_file(input);
    plan(path);
    struct program program = program_find(path);
    if (program.path)
        program_diagnose(&program);
    short_name(text_copy(input).bytes);
    function_name(text_copy(input).bytes);
}
