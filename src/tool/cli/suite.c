/* sonde suite */
#include "tool/driver/suite/suite.h"

#include "tool/base/numbers.h"
#include "tool/cli/commands.h"
#include "tool/cli/present.h"
#include "tool/driver/spawn.h"
#include "tool/driver/suite/catalogue.h"
#include "tool/driver/suite/lanes.h"
#include "tool/render/render.h"

static named_values lane_values(void)
{
    return values_named(lane_names());
}

static const struct option options[] = {
    {"output", 'o', "DIR",
     "Keep the results in DIR. If it holds an unfinished run of this suite, that run goes on."},
    {"name", 'n', "NAMES",
     "Run the workloads that have these names, with commas between them. Without --name or --tag, "
     "all workloads run."},
    {"tag", 't', "TAGS",
     "Run the workloads that have any of these tags, as well as those that --name chooses."},
    {"lane", 'l', "LANES",
     "Run the workloads under these profilers, besides any that the file names: trace, heap or "
     "causal (`sonde record`), counters or samples (perf), or syscalls (strace).",
     lane_values},
    {"no-lanes", 0, NULL, "Ignore the lanes that the suite file asks for."},
    {"control", 0, NULL,
     "Pair each run in a lane with a run without a profiler, and report how much time the lane "
     "adds."},
    {"repeat", 0, "N", "Measure each workload N times, whatever the suite file says."},
    {"seed", 0, "N",
     "Run in the same order as an earlier suite did. Its manifest.json has N as `seed`."},
    {"resume", 0, NULL,
     "If DIR holds a finished run of this suite, report that run instead of refusing to start."},
    {"strict", 0, NULL, "Exit with 1 for a warning, such as a missing profiler, as for an error."},
    {"format", 'f', "FORMAT",
     "Print the report as text (the default), json, csv, markdown, html or github-benchmark.",
     format_names},
    {0},
};

static words words_from(const struct arguments *arguments, const char *option)
{
    option_list items = option_items(arguments, option);
    words list = {0};
    vector_each (item, &items)
        words_add(&list, *item);
    return list;
}

static int run(struct arguments *arguments)
{
    const char *repeat = option_value(arguments, "repeat");
    struct suite_options request = {
        .file = single_operand(arguments, NULL),
        .folder = option_value(arguments, "output"),
        .names = words_from(arguments, "name"),
        .tags = words_from(arguments, "tag"),
        .lanes = words_from(arguments, "lane"),
        .drops_lanes = option_value(arguments, "no-lanes") != NULL,
        .has_controls = option_value(arguments, "control") != NULL,
        .accepts_finished = option_value(arguments, "resume") != NULL,
        .repeat = repeat ? parse_whole("--repeat", repeat, 1, MOST_REPEATS) : 0,
        .seed = option_value(arguments, "seed"),
        .tell = complain,
    };
    if (!request.file || !request.folder)
        fail("it takes a suite file and a folder; usage: sonde suite %s",
             arguments->command->usage);
    if (request.seed)
        parse_whole("--seed", request.seed, 0, UINT32_MAX);
    struct presentation presentation = {renderer_for(option_value(arguments, "format"), NULL),
                                        output_open(NULL, NULL)};
    struct result *result = suite_run(&request);
    present(presentation, result);
    return spawn_interruption() ? 128 + spawn_interruption()
                                : status_of_findings(arguments, result);
}

const struct command suite_command = {
    .name = "suite",
    .about = "Run the workloads that a YAML file lists, and keep their results in a folder",
    .details = "The file gives each workload's command, how often to run it, and any budgets that "
               "it must meet. A workload runs without a profiler, unless it is given a lane, which "
               "names one. Afterwards, `sonde report`, `sonde check` and `sonde diff` take the "
               "folder in place of a trace. The exit status is 1 if a workload fails or misses a "
               "budget, and otherwise 0. See docs/suites.md.",
    .usage = "FILE.yaml -o DIR [OPTIONS]",
    .options = options,
    .examples = "  sonde suite suite.yaml -o runs/today\n"
                "  sonde suite suite.yaml -o runs/heap --tag quick --lane heap --control\n"
                "  sonde diff runs/yesterday runs/today\n",
    .run = run,
};
