/* sonde bench */
#include "tool/driver/bench/bench.h"

#include "tool/cli/commands.h"
#include "tool/cli/present.h"
#include "tool/driver/seed.h"
#include "tool/driver/traffic/traffic.h"

enum {
    DEFAULT_RUNS = 20,
    MOST_RUNS = 100000,
    MOST_COMMANDS = 26
};

static const struct option options[] = {
    {"runs", 'r', "N", "Measure each command N times. The default is 20."},
    {"warmup", 'w', "N", "First run each command N times without measuring it. The default is 0."},
    {"margin", 0, "SHARE", "Treat a change smaller than SHARE as no change. The default is 2%."},
    {"metric", 0, "NAMES",
     "Give a verdict on these metrics, with commas between them: wall (elapsed time, the default), "
     "cpu (CPU time), memory (its peak), tokens (tokens a second), ttft (time to the first token), "
     "or the name of a figure that the program prints as JSON."},
    {"traffic", 0, "TRACE",
     "Start each command as a llama-server on a free port of 127.0.0.1, and send it the requests "
     "that TRACE recorded. The default metric is then total_ns, the mean time of a request."},
    {"explain", 0, NULL,
     "Also record some runs, to say which operations changed their time, and whether the commands "
     "generate the same tokens."},
    {"setup", 's', "COMMAND",
     "Run COMMAND once, before the first run of any command. Give it once for all commands, or "
     "once for each."},
    {"prepare", 'p', "COMMAND",
     "Run COMMAND before every run, outside the measured time. Give it once for all commands, or "
     "once for each."},
    {"cleanup", 'c', "COMMAND",
     "Run COMMAND once, after the last run. Give it once for all commands, or once for each."},
    {"command-name", 'n', "NAME",
     "Show NAME in the report instead of the command line. Give it once for all commands, or once "
     "for each."},
    {"parameter-list", 'L', "NAME VALUES",
     "Make one command for each of the VALUES, which have commas between them, by putting that "
     "value wherever the command has {NAME}."},
    {"timeout", 0, "TIME", "Fail if any run takes longer than TIME, such as 30s or 10m."},
    {"no-shell", 'N', NULL,
     "Start the commands directly instead of through /bin/sh, so that the shell's own time is not "
     "measured."},
    {"seed", 0, "N",
     "Run the commands in the same order as an earlier comparison did. Its JSON has N as the fact "
     "`seed`."},
    {"strict", 0, NULL,
     "Also exit with 1 if a comparison is inconclusive, or if there is a warning."},
    {"format", 'f', "FORMAT",
     "Write the result as text, json, csv, markdown, html or github-benchmark. The default is "
     "text, unless the output file's extension names another.",
     format_names},
    OUTPUT_OPTION,
    {0},
};

struct parameter {
    const char *placeholder;
    option_list values;
    size_t chosen;
};

typedef VECTOR(struct parameter) parameters;

static parameters parameters_from(const option_list *given)
{
    parameters list = {0};
    for (size_t i = 0; i + 1 < given->count; i += 2) {
        struct parameter *parameter = vector_push(&list);
        parameter->placeholder = format("{%s}", given->items[i]);
        string_builder value = {0};
        for (const char *at = given->items[i + 1];; at++) {
            if (*at && *at != ',') {
                at += at[0] == '\\' && (at[1] == ',' || at[1] == '\\');
                append(&value, (struct text){at, 1});
                continue;
            }
            *vector_push(&parameter->values) = built(&value).bytes;
            value = (string_builder){0};
            if (!*at)
                break;
        }
    }
    return list;
}

/* Returns false once all combinations have been had. */
static bool choose_next(parameters *list)
{
    vector_each (parameter, list) {
        parameter->chosen = (parameter->chosen + 1) % parameter->values.count;
        if (parameter->chosen > 0)
            return true;
    }
    return false;
}

static const char *filled_in(const char *line, const parameters *list)
{
    string_builder out = {0};
    for (const char *at = line; at && *at;) {
        struct text piece = {at, 1};
        size_t size = 1;
        vector_each (parameter, list) {
            if (starts_with(at, parameter->placeholder)) {
                piece = text_of(parameter->values.items[parameter->chosen]);
                size = strlen(parameter->placeholder);
            }
        }
        append(&out, piece);
        at += size;
    }
    return line ? built(&out).bytes : NULL;
}

static const char *line_for(const struct arguments *arguments, const char *option, size_t index,
                            size_t count, const parameters *list)
{
    const option_list *lines = option_values(arguments, option);
    if (lines->count > 1 && lines->count != count)
        fail("--%s is given %zu times; give it once, or once for each of the %zu commands", option,
             lines->count, count);
    return lines->count ? filled_in(lines->items[lines->count > 1 ? index : 0], list) : NULL;
}

static bool is_used(const struct arguments *arguments, const char *placeholder)
{
    vector_each (line, &arguments->operands) {
        if (strstr(*line, placeholder))
            return true;
    }
    for (const char *const *option = (const char *[]){"setup", "prepare", NULL}; *option;
         option++) {
        vector_each (line, option_values(arguments, *option)) {
            if (strstr(*line, placeholder))
                return true;
        }
    }
    return false;
}

static void add_contenders(const struct arguments *arguments, struct bench_options *request)
{
    parameters list = parameters_from(option_values(arguments, "parameter-list"));
    size_t count = arguments->operands.count;
    vector_each (parameter, &list) {
        count = MIN(count * parameter->values.count, MOST_COMMANDS + 1);
        if (!is_used(arguments, parameter->placeholder))
            fail("no command has %s in it", parameter->placeholder);
    }
    if (count > MOST_COMMANDS)
        fail("that makes more than %d commands, which is the limit", MOST_COMMANDS);
    do {
        vector_each (line, &arguments->operands) {
            size_t index = request->contenders.count;
            if (!(*line)[strspn(*line, " \t\n")])
                fail("a command is empty");
            *vector_push(&request->contenders) = (struct contender){
                format("%c", (int)('A' + index)),
                filled_in(*line, &list),
                line_for(arguments, "command-name", index, count, &list),
                line_for(arguments, "setup", index, count, &list),
                line_for(arguments, "prepare", index, count, &list),
                line_for(arguments, "cleanup", index, count, &list),
            };
        }
    } while (choose_next(&list));
}

static int run(struct arguments *arguments)
{
    if (arguments->operands.count == 0)
        fail("there is no command to measure; usage: sonde bench %s", arguments->command->usage);
    const char *runs = option_value(arguments, "runs");
    const char *warmup = option_value(arguments, "warmup");
    const char *timeout = option_value(arguments, "timeout");
    const char *margin = option_value(arguments, "margin");
    struct bench_options request = {
        .runs = runs ? parse_whole("--runs", runs, 1, MOST_RUNS) : DEFAULT_RUNS,
        .warmup = warmup ? parse_whole("--warmup", warmup, 0, MOST_RUNS) : 0,
        .timeout_ns = timeout ? parse_timeout("--timeout", timeout) : 0,
        .seed = seed_from("--seed", option_value(arguments, "seed")),
        .margin = margin ? parse_share("--margin", margin) : DEFAULT_MARGIN,
        .without_shell = option_value(arguments, "no-shell") != NULL,
        .explains = option_value(arguments, "explain") != NULL,
    };
    option_list metrics = option_items(arguments, "metric");
    vector_each (word, &metrics)
        *vector_push(&request.metrics) = parse_metric(*word);
    add_contenders(arguments, &request);
    if (request.explains && request.contenders.count == 1)
        fail("--explain accounts for a change, so it takes two commands");

    const char *traffic = option_value(arguments, "traffic");
    struct presentation presentation = present_prepare(arguments, traffic);
    request.traffic = traffic ? traffic_read(traffic, UINT64_MAX) : NULL;
    struct result *result = bench(&request);
    present(presentation, result);
    return spawn_interruption() ? 128 + spawn_interruption()
           : result_finds(result, "no-metric") && !result_finds(result, "regression")
               ? STATUS_INCOMPARABLE
               : status_of_findings(arguments, result);
}

const struct command bench_command = {
    .name = "bench",
    .about = "Run commands many times, and say whether one is really faster than another",
    .details = "Put each command in quotes. They take turns in random order, and each is compared "
               "with the first. The verdict is faster, slower, equivalent or inconclusive. The "
               "exit status is 1 if a command is slower than the first or a run fails, 3 if a "
               "metric could not be measured, and otherwise 0. See docs/bench.md.",
    .usage = "[OPTIONS] 'COMMAND A' ['COMMAND B'…]",
    .options = options,
    .examples = "  sonde bench 'old/llama-completion -m model.gguf …' 'new/llama-completion …'\n"
                "  sonde bench -L t 4,8 --metric tokens,ttft 'llama-completion -t {t} …'\n"
                "  sonde bench --runs 40 --margin 1% --strict -N ./before ./after\n",
    .run = run,
};
