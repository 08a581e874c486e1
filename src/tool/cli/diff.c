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
    {"baseline", 0, "TRACE",
     "Learn how much noise to allow from TRACE, a third run that is known to be healthy. Each "
     "tensor's noise is taken from its distance between that run and A."},
    {"tolerance", 0, "ERROR",
     "Allow this relative error in every tensor, such as 0.01 or 1%, instead of Sonde's own rules "
     "for noise."},
    {"ignore-weights", 0, NULL,
     "Do not count different weights as a divergence. Judge only the values that the runs "
     "computed."},
    {"map", 0, "FILE",
     "Pair tensors that the two runs name differently. Each line of FILE has the form NAME = "
     "NAME."},
    SELECTION_OPTIONS,
    {"margin", 0, "SHARE",
     "When comparing two suite folders, treat a change smaller than SHARE as no change. The "
     "default is 2%."},
    {"top", 0, "N", "Show N rows of each table, or every row with `--top all`."},
    STRICT_OPTION,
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
    .about = "Find the operation where two recorded runs begin to compute different values",
    .details = "A is the trace of the run that you trust, and B is the trace of the run in doubt. "
               "Record both on the same prompt with --tensors, or only their tokens, largest "
               "logits and times can be compared. The exit status is 0 if they are identical or "
               "differ only by rounding noise, 1 if they diverge or either has an error, and 3 if "
               "they cannot be compared. A and B may also be two folders of `sonde suite`, whose "
               "speeds are then compared. See docs/diff.md.",
    .usage = "A B [OPTIONS]",
    .options = options,
    .examples = "  sonde diff good.sonde bad.sonde\n"
                "  sonde diff cpu.sonde gpu.sonde --baseline cpu-other-threads.sonde\n",
    .run = run,
};
