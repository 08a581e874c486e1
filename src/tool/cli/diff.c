/* sonde diff */
#include "tool/diff/diff.h"

#include <math.h>

#include "tool/analysis/report/options.h"
#include "tool/base/files.h"
#include "tool/base/numbers.h"
#include "tool/base/output.h"
#include "tool/cli/commands.h"
#include "tool/cli/present.h"
#include "tool/driver/suite/suite.h"
#include "tool/driver/tables.h"

static const struct option options[] = {
    {"baseline", 0, "TRACE", "a third, healthy run: its distance from A sets the noise allowed"},
    {"tolerance", 0, "ERROR",
     "the largest relative error allowed in any tensor, such as 0.01 or 1%"},
    {"ignore-weights", 0, NULL, "judge by the activations alone, not by the weights' hashes"},
    {"map", 0, "FILE", "lines of NAME = NAME, which pair tensors of different runtimes"},
    SELECTION_OPTIONS,
    {"margin", 0, "SHARE", "for two suite folders, the least change that matters (default: 2%)"},
    {"top", 0, "N", "show N rows of each table, or all"},
    {"strict", 0, NULL, "exit with 1 for a warning too"},
    PRESENT_OPTIONS,
    {0},
};

static double parse_tolerance(const char *word)
{
    char *end = NULL;
    double tolerance = strtod(word, &end);
    tolerance /= *end == '%' ? 100 : 1;
    if (end == word || end[*end == '%'] || !(tolerance >= 0) || isinf(tolerance))
        fail("--tolerance takes a relative error, such as 0.01 or 1%%, not '%s'", word);
    return fmax(tolerance, 1e-30); /* 0 allows no difference at all */
}

static int diff_suites(struct arguments *arguments, const char *a, const char *b)
{
    if (!is_folder(a) || !is_folder(b))
        fail("%s is a folder, and %s is not; diff takes two traces, or the folders of two suites",
             is_folder(a) ? a : b, is_folder(a) ? b : a);
    refuse_options(arguments,
                   (const char *[]){"baseline", "tolerance", "ignore-weights", "map", "top",
                                    "model", "request", "process", NULL},
                   "suites");
    const char *margin = option_value(arguments, "margin");
    struct presentation presentation = present_prepare(arguments, NULL);
    struct result *result =
        suite_diff(a, b, margin ? parse_share("--margin", margin) : DEFAULT_MARGIN);
    present(presentation, result);
    if (result_finds(result, "no-metric"))
        return STATUS_INCOMPARABLE;
    /* The warning that they were not interleaved is always there, so it cannot fail them. */
    bool is_doubtful = result_finds(result, "inconclusive") || result_finds(result, "other-host");
    return result_has(result, SEVERITY_ERROR) || (is_doubtful && option_value(arguments, "strict"))
               ? STATUS_FINDINGS
               : STATUS_FINE;
}

static int run(struct arguments *arguments)
{
    char **paths = arguments->operands.items;
    if (arguments->operands.count != 2)
        fail("diff takes two traces; usage: sonde diff %s", arguments->command->usage);
    if (is_folder(paths[0]) || is_folder(paths[1]))
        return diff_suites(arguments, paths[0], paths[1]);
    refuse_options(arguments, (const char *[]){"margin", NULL}, "traces; see `sonde bench`");
    const char *tolerance = option_value(arguments, "tolerance");
    struct diff_options request = {
        .a = paths[0],
        .b = paths[1],
        .baseline = option_value(arguments, "baseline"),
        .map = option_value(arguments, "map"),
        .tolerance = tolerance ? parse_tolerance(tolerance) : 0,
        .ignores_weights = option_value(arguments, "ignore-weights") != NULL,
        .selection = chosen_selection(arguments),
        .top = parse_top(option_value(arguments, "top")),
    };
    if (request.baseline && tolerance)
        fail("--baseline and --tolerance both set the noise allowed; give one of them");
    const char *inputs[] = {request.b, request.baseline, request.map};
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        output_spare(option_value(arguments, "output"), inputs[i]);
    struct presentation presentation = present_prepare(arguments, request.a);

    enum verdict verdict = VERDICT_INCOMPARABLE;
    struct result *result = diff(&request, &verdict);
    present(presentation, result);
    if (verdict == VERDICT_INCOMPARABLE)
        return STATUS_INCOMPARABLE;
    return verdict == VERDICT_DIVERGED ? STATUS_FINDINGS : status_of_findings(arguments, result);
}

const struct command diff_command = {
    .name = "diff",
    .about = "Name the operation where two runs first diverge, and say where the time changed",
    .usage = "A B [OPTIONS]",
    .options = options,
    .examples = "  sonde diff good.sonde bad.sonde\n"
                "  sonde diff cpu.sonde gpu.sonde --baseline cpu-other-threads.sonde\n",
    .run = run,
};
