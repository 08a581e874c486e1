/* sonde report */
#include "tool/base/files.h"
#include "tool/cli/commands.h"
#include "tool/cli/present.h"
#include "tool/driver/suite/suite.h"
#include "tool/page/page.h"
#include "tool/render/render.h"

static named_values view_values(void)
{
    named_values values = {0};
    for (const struct view *const *view = views; *view; view++)
        *vector_push(&values) = (struct named_value){(*view)->name, (*view)->about};
    return values;
}

static const struct option options[] = {
    {"view", 'v', "VIEW", "Choose what the report shows. The default is summary.", view_values},
    {"phase", 0, "PHASES",
     "Count only these phases, with commas between them: prefill (reading the prompt), decode "
     "(generating), warmup or other. Most views leave out warmup unless you name it."},
    {"tokens", 0, "RANGE",
     "Count only the work for these tokens, such as 7, 3-9 or 3-. Tokens count from 0 through the "
     "whole run, and the work for token 0 is the first prefill."},
    {"positions", 0, "RANGE",
     "In the tensors view, show only the values at these positions of the text. Positions count "
     "from 0, and include the prompt."},
    SELECTION_OPTIONS,
    {"layer", 0, "RANGE",
     "Count only the operations of these layers, such as 0-3. Layers count from 0."},
    {"top", 0, "N",
     "Show N rows of each table, or every row with `--top all`. JSON and CSV always have every "
     "row."},
    {"steps", 0, "NAMES", "In the steps view, show only these steps, such as attn,mlp."},
    {"speedup", 0, "SHARE",
     "In the causal view, suppose that each span takes this much less time. The default is 20%."},
    {"verbose", 0, NULL,
     "In the steps view, show every layer and kernel, and do not shorten text."},
    PRESENT_OPTIONS,
    {0},
};

static int run(struct arguments *arguments)
{
    const char *path = single_operand(arguments, DEFAULT_TRACE);
    if (is_folder(path)) {
        refuse_options(arguments,
                       (const char *[]){"view", "phase", "tokens", "layer", "steps", "top",
                                        "speedup", "positions", "model", "request", "process",
                                        NULL},
                       "a suite's folder; name one of its traces");
        struct presentation presentation = present_prepare(arguments, NULL);
        present(presentation, suite_report(path));
        return STATUS_FINE;
    }
    struct report_options request = parse_report_options(&(sonde_report_options){
        .view = option_value(arguments, "view"),
        .phase = option_value(arguments, "phase"),
        .tokens = option_value(arguments, "tokens"),
        .layer = option_value(arguments, "layer"),
        .steps = option_value(arguments, "steps"),
        .top = option_value(arguments, "top"),
        .speedup = option_value(arguments, "speedup"),
        .model = option_value(arguments, "model"),
        .request = option_value(arguments, "request"),
        .process = option_value(arguments, "process"),
        .positions = option_value(arguments, "positions"),
        .verbose = option_value(arguments, "verbose") != NULL,
    });
    struct presentation presentation = present_prepare(arguments, path);
    present(presentation,
            make_report(path, &request, presentation.renderer->render == render_html));
    return STATUS_FINE;
}

const struct command report_command = {
    .name = "report",
    .about = "Say where the time of a recorded run went",
    .details =
        "TRACE is a file that `sonde record` wrote, and the default is trace.sonde. A report ends "
        "with its findings, which say what is wrong and what to try. The exit status is 0 whenever "
        "the trace could be read, so use `sonde check` in a script that must fail. See "
        "docs/slow.md for a guide, and docs/commands.md for what each figure means.",
    .usage = "[TRACE | SUITE FOLDER] [OPTIONS]",
    .options = options,
    .examples = "  sonde report trace.sonde\n"
                "  sonde report trace.sonde -o report.html\n"
                "  sonde report trace.sonde --view ops --phase decode --layer 0-3\n"
                "  sonde report trace.sonde --view tokens --format csv -o tokens.csv\n",
    .run = run,
};
