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
    {"view", 'v', "VIEW", "one of these (default: summary)", view_values},
    {"phase", 0, "PHASES",
     "only prefill, decode, warmup or other; commas join several (default: all but warmup)"},
    {"tokens", 0, "RANGE",
     "only the work for these tokens, such as 7, 3-9 or 3-; token 0 is the prefill's"},
    {"positions", 0, "RANGE", "in the tensors view, only the rows at these positions, from 0"},
    SELECTION_OPTIONS,
    {"layer", 0, "RANGE", "only the operations of these layers, from 0"},
    {"top", 0, "N", "show N rows of each table, or all; JSON and CSV always have all"},
    {"steps", 0, "NAMES", "in the steps view, only these, such as attn,mlp"},
    {"speedup", 0, "SHARE",
     "in the causal view, how much less time a span would take (default: 20%)"},
    {"verbose", 0, NULL, "in the steps view, every layer and kernel, and text in full"},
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
    .about = "Say where a trace's time went",
    .usage = "[TRACE | SUITE FOLDER] [OPTIONS]",
    .options = options,
    .examples = "  sonde report trace.sonde\n"
                "  sonde report trace.sonde -o report.html\n"
                "  sonde report trace.sonde --view ops --phase decode --layer 0-3\n"
                "  sonde report trace.sonde --view tokens --format csv -o tokens.csv\n",
    .run = run,
};
