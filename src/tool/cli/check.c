/* sonde check */
#include "tool/analysis/report/views.h"
#include "tool/base/files.h"
#include "tool/cli/commands.h"
#include "tool/cli/present.h"
#include "tool/driver/suite/suite.h"

static const struct option options[] = {
    {"strict", 0, NULL, "exit with 1 for a warning too"},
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
    .about = "Name the first NaN or Inf, and whatever else is wrong in a trace",
    .usage = "[TRACE | SUITE FOLDER] [OPTIONS]",
    .options = options,
    .examples = "  sonde check trace.sonde\n  sonde check trace.sonde --strict --format json\n",
    .run = run,
};
