/* Decides what will run, and in which order. */
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#include <sonde/base.h>

#include "tool/base/choice.h"
#include "tool/base/files.h"
#include "tool/base/machine.h"
#include "tool/collect/privacy.h"
#include "tool/driver/seed.h"
#include "tool/driver/suite/catalogue.h"
#include "tool/driver/suite/folder.h"

static bool lists(const words *list, const char *word)
{
    vector_each (item, list) {
        if (strcmp(*item, word) == 0)
            return true;
    }
    return false;
}

static void add_once(words *list, const char *word)
{
    if (!lists(list, word))
        words_add(list, word);
}

static void insist_on(const char *what, const words *wanted, const words *known)
{
    vector_each (word, wanted) {
        if (known->count == 0)
            fail("no workload has a %s", what);
        choose(what, *word, known->items);
    }
}

static json_t *lanes_for(const struct suite_options *options, json_t *workload)
{
    words names = {0};
    document_each (lane, options->drops_lanes ? NULL : json_object_get(workload, "lanes"))
        add_once(&names, json_string_value(lane));
    vector_each (lane, &options->lanes)
        add_once(&names, lane_names()[choose("lane", *lane, lane_names())]);
    json_t *lanes = json_array();
    vector_each (name, &names)
        json_array_append_new(lanes, json_string(*name));
    return lanes;
}

json_t *workloads_for(const struct suite_options *options)
{
    json_t *chosen = json_array();
    words names = {0};
    words tags = {0};
    document_each (workload, catalogue_read(options->file)) {
        words_add(&names, member_text(workload, "name"));
        bool is_chosen = options->names.count + options->tags.count == 0 ||
                         lists(&options->names, member_text(workload, "name"));
        document_each (tag, json_object_get(workload, "tags")) {
            add_once(&tags, json_string_value(tag));
            is_chosen |= lists(&options->tags, json_string_value(tag));
        }
        member_set(workload, "lanes", lanes_for(options, workload));
        if (options->repeat)
            member_set(workload, "repeat", json_integer((json_int_t)options->repeat));
        if (is_chosen)
            json_array_append(chosen, workload);
    }
    insist_on("workload", &options->names, &names);
    insist_on("tag", &options->tags, &tags);
    return chosen;
}

const char *plan_hash(const struct suite_options *options, json_t *workloads)
{
    const char *plan = json_dumps(
        json_pack("[O, b, s?]", workloads, options->has_controls, options->seed), JSON_SORT_KEYS);
    return format("%016" PRIx64, hash_bytes(plan, strlen(plan)));
}

json_t *probe_tools(json_t *workloads)
{
    const char *scratch = folder_for_scratch();
    json_t *tools = json_object();
    document_each (workload, workloads) {
        document_each (name, json_object_get(workload, "lanes")) {
            const struct lane *lane = lane_named(json_string_value(name));
            if (lane->tool && !json_object_get(tools, lane->name))
                member_set(tools, lane->name, lane_probe(lane, scratch));
        }
    }
    return tools;
}

/* As the manifest shows it: without secrets, which a variable's value may be. */
static json_t *describe(json_t *workload)
{
    static const char *const lines[] = {"command", "setup", "prepare", "reset"};
    json_t *described = json_deep_copy(workload);
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        member_set(described, lines[i],
                   document_text(line_to_show(member_text(workload, lines[i]))));
    json_t *variables = json_object_get(described, "env");
    document_members (name, value, variables) {
        char *setting[] = {format("%s=%s", name, json_string_value(value)), NULL};
        if (!describe_environment(setting)[0])
            json_string_set(value, "***");
    }
    member_set(described, "binary", NULL);
    return described;
}

struct planner {
    json_t *order;
    struct dice dice;
    json_t *tools;
    bool has_controls;
    const char *scratch;
};

/* Returns how many rounds the lane takes: each pass of the counters gets an equal share. */
static size_t plan_lane(const struct planner *planner, json_t *workload, const char *lane)
{
    size_t repeat = (size_t)member_number(workload, "repeat");
    if (lane_named(lane) != &counters_lane ||
        member_text(json_object_get(planner->tools, lane), "problem"))
        return repeat;
    const char *problem = NULL;
    json_t *passes =
        counters_plan(json_object_get(workload, "counters"), planner->scratch, &problem);
    member_set(workload, "passes", passes);
    member_set(workload, "counters_problem", document_text(problem));
    size_t count = MAX(json_array_size(passes), 1);
    return (repeat + count - 1) / count * count;
}

static void plan_workload(struct planner *planner, json_t *workload)
{
    json_t *lanes = json_object_get(workload, "lanes");
    size_t count = MAX(json_array_size(lanes), 1);
    size_t *rounds = allocate(count, sizeof *rounds);
    size_t *order = allocate(count, sizeof *order);
    size_t most = 0;
    for (size_t i = 0; i < count; i++) {
        rounds[i] = plan_lane(planner, workload, json_string_value(json_array_get(lanes, i)));
        most = MAX(most, rounds[i]);
    }
    size_t passes = MAX(json_array_size(json_object_get(workload, "passes")), 1);
    size_t first = json_array_size(planner->order);
    for (size_t round = 0; round < most; round++) {
        dice_shuffle(&planner->dice, order, count);
        for (const size_t *which = order; which < order + count; which++) {
            const char *lane = json_string_value(json_array_get(lanes, *which));
            bool has_control =
                lane && planner->has_controls && !tool_problem(planner->tools, workload, lane);
            size_t runs = round < rounds[*which] ? 1 + has_control : 0;
            size_t control = has_control ? dice_below(&planner->dice, 2) : SIZE_MAX;
            for (size_t run = 0; run < runs; run++) {
                size_t position = json_array_size(planner->order);
                bool has_pass = run != control && lane_named(lane) == &counters_lane;
                json_array_append_new(
                    planner->order,
                    json_pack("{s:I, s:s, s:I, s:I, s:s?, s:s?, s:o?}", "position",
                              (json_int_t)position, "workload", member_text(workload, "name"),
                              "index", (json_int_t)(position - first), "round", (json_int_t)round,
                              "lane", run == control ? NULL : lane, "control_for",
                              run == control ? lane : NULL, "pass",
                              has_pass ? json_integer((json_int_t)(round % passes)) : NULL));
            }
        }
    }
}

const char *tool_problem(json_t *tools, json_t *workload, const char *lane)
{
    const char *problem = lane ? member_text(json_object_get(tools, lane), "problem") : NULL;
    return !problem && lane_named(lane) == &counters_lane
               ? member_text(workload, "counters_problem")
               : problem;
}

static json_t *describe_host(void)
{
    return json_pack("{s:o, s:o, s:o, s:o, s:o}", "name", document_text(machine_name()), "cpu",
                     document_text(machine_cpu()), "cpus",
                     machine_cpus() > 0 ? json_integer(machine_cpus()) : json_null(), "kernel",
                     document_text(machine_kernel()), "environment",
                     document_text(describe_environment(environ)));
}

json_t *manifest_new(const struct suite_options *options, json_t *workloads, json_t *tools)
{
    struct planner planner = {json_array(),
                              {seed_from("--seed", options->seed)},
                              tools,
                              options->has_controls,
                              folder_for_scratch()};
    json_t *described = json_array();
    document_each (workload, workloads) {
        json_t *own = describe(workload);
        plan_workload(&planner, own);
        json_array_append_new(described, own);
    }
    char started[32];
    time_t now = time(NULL);
    strftime(started, sizeof started, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &(struct tm){0}));
    const char *run_id =
        format("%s-%06zx", started, dice_below(&(struct dice){clock_ns(CLOCK_REALTIME)}, 1 << 24));
    return json_pack("{s:i, s:s, s:s, s:b, s:o, s:s, s:I, s:o, s:O, s:n, s:o, s:o}", "schema",
                     SUITE_SCHEMA, "run_id", run_id, "sonde_version", SONDE_VERSION, "finished",
                     false, "file", document_text(basename(options->file)), "plan_hash",
                     plan_hash(options, workloads), "seed", (json_int_t)planner.dice.seed, "host",
                     describe_host(), "tools", tools, "ingestion", "workloads", described, "order",
                     planner.order);
}
