/* Shows a result in the format and the place that --format and --output ask for. */
#ifndef TOOL_CLI_PRESENT_H
#define TOOL_CLI_PRESENT_H

#include "tool/base/output.h"
#include "tool/cli/options.h"
#include "tool/model/trace.h"
#include "tool/result/result.h"

named_values format_names(void);

/* clang-format off */
#define PRESENT_OPTIONS \
    {"format", 'f', "FORMAT", "text (the default), json, csv, markdown or html", format_names}, \
    {"output", 'o', "FILE", "write there, not to standard output"}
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
    {"model", 0, "MODEL", "only this model: its name, file, role or number, or a pattern such as 'Qwen*'"}, \
    {"request", 0, "RANGE", "only the work for these requests, such as 7 or 3-9; they count from 0"}, \
    {"process", 0, "PROCESS", "only this process: its rank, pid or name"}
/* clang-format on */

struct selection chosen_selection(const struct arguments *arguments);

#endif
