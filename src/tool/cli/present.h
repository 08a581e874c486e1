/* Shows a result in the format and the place that --format and --output ask for. */
#ifndef TOOL_CLI_PRESENT_H
#define TOOL_CLI_PRESENT_H

#include "tool/base/output.h"
#include "tool/cli/options.h"
#include "tool/model/trace.h"
#include "tool/result/result.h"

named_values format_names(void);

/* clang-format off */
#define OUTPUT_OPTION {"output", 'o', "FILE", "Write to FILE instead of standard output."}
#define STRICT_OPTION {"strict", 0, NULL, "Exit with 1 for a warning, as for an error."}
#define PRESENT_OPTIONS \
    {"format", 'f', "FORMAT", \
     "Write the result as text, json, csv, markdown or html. The default is text, unless the " \
     "name of the output file ends in .json, .csv, .md or .html.", format_names}, \
    OUTPUT_OPTION
/* clang-format on */

struct presentation {
    const struct renderer *renderer;
    struct output *output;
};

/* Call it before the work, so that a bad format or path fails at once. */
struct presentation present_prepare(const struct arguments *arguments, const char *input);
void present(struct presentation presentation, const struct result *result);

/* The exit status that the findings call for, with or without --strict. */
int status_of_findings(const struct arguments *arguments, const struct result *result);

/* Puts the warnings and errors on standard error, for a user who will not see them otherwise. */
void present_warnings(const struct result *result);

/* clang-format off */
#define SELECTION_OPTIONS \
    {"model", 0, "MODEL", \
     "Look only at one model of the run. Give its name, file, role or number, or a pattern such " \
     "as 'Qwen*'."}, \
    {"request", 0, "RANGE", \
     "Look only at the work for these requests, such as 7 or 3-9. Requests count from 0."}, \
    {"process", 0, "PROCESS", "Look only at the process that has this rank, pid or name."}
/* clang-format on */

struct selection chosen_selection(const struct arguments *arguments);

#endif
