/* The devices view: runtimes, agents, queues, memory, and the log. */
#include <inttypes.h>

#include "tool/analysis/devices/devices.h"
#include "tool/analysis/devices/log.h"

enum {
    QUEUES_SHOWN = 8
};

static struct value handle_value(uint64_t handle)
{
    return string_value(format("0x%" PRIx64, handle));
}

static struct table *add_runtimes(const struct analysis *analysis, const struct roster *roster)
{
    static const struct table_column columns[] = {
        {"runtime", "runtime"},
        {"pid", "process"},
        {"profile_id", "profile", UNIT_LABEL},
        {"profile_revision", "revision", UNIT_LABEL},
        {"fidelity", "fidelity"},
        {"events", "events", UNIT_COUNT},
        {0},
    };
    struct table *table = result_table(analysis->result, "runtimes", "runtimes", columns);
    vector_each (runtime, &roster->runtimes) {
        if (runtime->events > 0)
            table_add(table, text_value(runtime->about.runtime), uint_value(runtime->pid),
                      label_value(runtime->about.profile_id),
                      label_value(runtime->about.profile_revision),
                      label_value(runtime->about.fidelity), uint_value(runtime->events));
    }
    return table;
}

static void add_agents(const struct analysis *analysis, const struct roster *roster,
                       const struct busy *busy)
{
    static const struct table_column columns[] = {
        {"name", "agent", UNIT_LABEL},
        {"kind", "kind", UNIT_LABEL},
        {"handle", "handle", UNIT_PLAIN, true},
        {"runtime", "runtime"},
        {"pid"},
        {"kernels", "kernels", UNIT_COUNT},
        {"busy_ns", "busy", UNIT_NS},
        {"idle_ns", "idle between", UNIT_NS},
        {0},
    };
    struct table *table = result_table(analysis->result, "agents", "agents", columns);
    for (size_t i = 0; i < roster->agents.count; i++) {
        const struct agent *agent = &roster->agents.items[i];
        const struct runtime *runtime = &roster->runtimes.items[agent->runtime];
        struct coverage time =
            i < busy->by_agent.count ? busy->by_agent.items[i] : (struct coverage){0};
        if (runtime->events > 0)
            table_add(table, label_value(agent->name), label_value(agent->kind),
                      handle_value(agent->handle), text_value(runtime->about.runtime),
                      uint_value(runtime->pid), uint_value(agent->kernels),
                      value_if(time.last, uint_value(time.busy_ns)),
                      value_if(time.last, uint_value(coverage_ns(&time) - time.busy_ns)));
    }
}

static void add_queues(const struct analysis *analysis, const struct roster *roster)
{
    static const struct table_column columns[] = {
        {"queue", "queue"},
        {"runtime", "runtime"},
        {"pid"},
        {"agent", "agent", UNIT_PLAIN, true},
        {"size", "size", UNIT_COUNT, true},
        {"doorbells", "doorbells", UNIT_TALLY, true},
        {"packets", "packets", UNIT_TALLY},
        {"validated", "validated", UNIT_TALLY},
        {"rejected", "rejected", UNIT_TALLY},
        {"diagnostic_completions", "retired unrun", UNIT_TALLY},
        {"kernels", "kernels run", UNIT_COUNT},
        {"copies", "copies", UNIT_TALLY},
        {0},
    };
    struct table *table = result_table(analysis->result, "queues", "queues", columns);
    table->rows_shown = query_rows(analysis->query, QUEUES_SHOWN);
    vector_each (queue, &roster->queues) {
        const struct runtime *runtime = &roster->runtimes.items[queue->runtime];
        table_add(
            table, uint_value(queue->id), text_value(runtime->about.runtime),
            uint_value(runtime->pid),
            queue->agent < 0 ? NO_VALUE : handle_value(roster->agents.items[queue->agent].handle),
            count_value(queue->size), uint_value(queue->doorbells), uint_value(queue->packets),
            uint_value(queue->validated), uint_value(queue->rejected), uint_value(queue->retired),
            uint_value(queue->kernels), uint_value(queue->copies));
    }
}

static void add_probes(const struct analysis *analysis, const struct roster *roster)
{
    static const struct table_column columns[] = {{"runtime"}, {"offered"}, {"remark"}, {0}};
    struct table *table = result_table(analysis->result, "probes", NULL, columns);
    vector_each (probe, &roster->probes)
        table_add(table, text_value(probe->runtime), bool_value(probe->is_offered),
                  label_value(probe->remark));
}

static void *begin(const struct analysis *analysis)
{
    return device_log_begin(analysis);
}

static void finish(const struct analysis *analysis, void *state)
{
    const struct devices *devices = analysis->devices;
    struct table *runtimes = add_runtimes(analysis, devices->roster);
    add_agents(analysis, devices->roster, devices->busy);
    cards_table(analysis, devices->cards);
    add_queues(analysis, devices->roster);
    device_memory_table(analysis, devices->memory);
    device_log_tables(analysis, state);
    add_probes(analysis, devices->roster);
    if (table_rows(runtimes) == 0 && devices->roster->probes.count == 0)
        explain_empty(analysis, "device events", NO_DEVICES_HINT);
}

const struct view devices_view = {"devices", "GPU runtimes: their agents, queues, memory and calls",
                                  false, begin, finish};
