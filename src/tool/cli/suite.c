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
    {"output", 'o', "DIR", "the folder for all that it makes; an unfinished run there resumes"},
    {"name", 'n', "NAMES", "run the workloads with these names"},
    {"tag", 't', "TAGS", "and those with any of these tags (default: all)"},
    {"lane", 'l', "LANES", "also capture with trace, heap, causal, counters, samples or syscalls",
     lane_values},
    {"no-lanes", 0, NULL, "leave out the lanes that the file turns on"},
    {"control", 0, NULL, "pair each captured run with a clean one, and report what the lane adds"},
    {"repeat", 0, "N", "in place of each workload's own"},
    {"seed", 0, "N", "repeat an earlier order of runs"},
    {"resume", 0, NULL, "accept a folder whose run is finished, and report that"},
    {"strict", 0, NULL, "exit with 1 for a warning too, such as a missing tool"},
    {"format", 'f', "FORMAT",
     "of the report: text (the default), json, csv, markdown, html or github-benchmark",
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
    .about = "Run a catalogue of workloads, and keep all that they leave",
    .usage = "FILE.yaml -o DIR [OPTIONS]",
    .options = options,
    .examples = "  sonde suite suite.yaml -o runs/today\n"
                "  sonde suite suite.yaml -o runs/heap --tag quick --lane heap --control\n"
                "  sonde diff runs/yesterday runs/today\n",
    .run = run,
};
