/* sonde check */
#include "tool/analysis/report/views.h"
#include "tool/base/files.h"
#include "tool/cli/commands.h"
#include "tool/cli/present.h"
#include "tool/driver/suite/suite.h"

static const struct option options[] = {
    STRICT_OPTION,
    SELECTION_OPTIONS,
    PRESENT_OPTIONS,
    {0},
};

static int run(struct arguments *arguments)
{
    const char *path = single_operand(arguments, DEFAULT_TRACE);
    struct presentation presentation = present_prepare(arguments, path);
    if (is_folder(path))
        refuse_options(arguments, (const char *[]){"model", "request", "process", NULL},
                       "a suite's folder; name one of its traces");
    struct query query = {chosen_selection(arguments)};
    struct result *result =
        is_folder(path) ? suite_report(path) : analyze(path, &check_view, &query);
    present(presentation, result);
    return status_of_findings(arguments, result);
}

const struct command check_command = {
    .name = "check",
    .about = "Say whether anything is wrong in a recorded run, such as a NaN or a wrong kernel",
    .details = "TRACE is a file that `sonde record` wrote, and the default is trace.sonde. To find "
               "the first NaN or Inf, record with --tensors. To find a kernel that computes wrong "
               "values, record with --verify. If nothing is wrong, the output says what was "
               "checked and what to try next. The exit status is 1 if an error was found, and "
               "otherwise 0. See docs/debugging.md.",
    .usage = "[TRACE | SUITE FOLDER] [OPTIONS]",
    .options = options,
    .examples = "  sonde check trace.sonde\n"
                "  sonde check trace.sonde --strict --format json\n",
    .run = run,
};
