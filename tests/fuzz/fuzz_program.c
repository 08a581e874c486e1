/* A program's ELF headers or "#!" line, and a C++ symbol of it. Nothing is run.
 *
 * Parser: tool/doctor/program.c tool/symbols/demangle.c */
#include "fuzz.h"
#include "tool/doctor/program.h"
#include "tool/symbols/demangle.h"

void fuzz(struct text input)
{
    struct program program = program_find(fuzz_file(input));
    if (program.path)
        program_diagnose(&program);
    short_name(text_copy(input).bytes);
    function_name(text_copy(input).bytes);
}
