/* Adds up by the second, and forgets all but the last ones. */
#include "tool/analysis/live/lately.h"

#include "tool/analysis/operations/node_totals.h"
#include "tool/base/units.h"

enum {
    SECONDS = 10,
    NS_PER_SECOND = 1000000000,
    OPS_SHOWN = 6
};

/* A zeroed one is empty. */
struct recent_sum {
    uint64_t second[SECONDS];
    uint64_t amount[SECONDS];
};

struct recent_op {
    uint32_t node; /* one of its nodes */
    struct recent_sum ns;
};

struct usage {
    uint64_t process;
    uint64_t time;
    struct system_event sample;
    double cores; /* since the sample before; negative if there was none */
};

struct lately {
    const struct trace *trace;
    struct recent_sum generated;
    struct recent_sum prompt_tokens;
    struct recent_sum prompt_ns;
    uint64_t last_prompt_ended;
    struct map op_keys;
    VECTOR(uint32_t) op_of_node; /* from 1 */
    VECTOR(struct recent_op) ops;
    VECTOR(struct usage) usages;
};

/* Threads come in turns, so a time may be older than those before it. */
static void recent_add(struct recent_sum *sum, uint64_t time, uint64_t amount)
{
    uint64_t second = time / NS_PER_SECOND;
    size_t at = second % SECONDS;
    if (sum->second[at] > second)
        return;
    sum->amount[at] = amount + (sum->second[at] == second ? sum->amount[at] : 0);
    sum->second[at] = second;
}

static uint64_t first_second(uint64_t now)
{
    return MAX(now / NS_PER_SECOND + 1, (uint64_t)SECONDS) - SECONDS;
}

static uint64_t recent_total(const struct recent_sum *sum, uint64_t now)
{
    uint64_t total = 0;
    for (size_t at = 0; at < SECONDS; at++)
        total += sum->second[at] >= first_second(now) ? sum->amount[at] : 0;
    return total;
}

static void add_node(struct lately *lately, uint32_t node, struct place place, uint64_t end,
                     uint64_t ns)
{
    if (place.phase == PHASE_WARMUP)
        return;
    uint32_t *op = vector_at(&lately->op_of_node, node);
    if (*op == 0) {
        *op = op_group_of(&lately->op_keys, &lately->trace->nodes.items[node], true) + 1;
        vector_at(&lately->ops, *op - 1)->node = node;
    }
    recent_add(&lately->ops.items[*op - 1].ns, end, ns);
}

static void on_node(void *state, const struct track *track, const struct span *span)
{
    if (span->finished)
        add_node(state, span->subject, span->place, track->now, span->duration);
}

static void on_execution(void *state, const struct execution *execution)
{
    const struct launch *launch = &execution->launch;
    if (launch->is_queued && execution->kind == EVENT_KERNEL_EXECUTION && execution->duration > 0)
        add_node(state, launch->node, launch->place,
                 (uint64_t)execution->start + (uint64_t)execution->duration, execution->own_ns);
}

static void on_token(void *state, const struct token *token)
{
    struct lately *lately = state;
    recent_add(&lately->generated, token->time, 1);
}

static void on_batch(void *state, const struct track *track, const struct span *span)
{
    struct lately *lately = state;
    const struct pass *pass = track_pass(track);
    if (pass->is_helper || pass->place.phase != PHASE_PREFILL)
        return;
    vector_each (part, &pass->parts)
        recent_add(&lately->prompt_tokens, track->now,
                   part->phase == PHASE_PREFILL ? part->count : 0);
    recent_add(&lately->prompt_ns, track->now, span->duration);
    lately->last_prompt_ended = MAX(lately->last_prompt_ended, track->now);
}

/* On a device, a pass is over only when its results have come. */
static void on_stage(void *state, const struct track *track, const struct span *span)
{
    struct lately *lately = state;
    if (span->finished && span->stage == STAGE_WAIT && span->place.phase == PHASE_PREFILL &&
        track->passes.count == 0 && !track->charged.role)
        recent_add(&lately->prompt_ns, lately->last_prompt_ended, span->duration);
}

/* A process that has gone leaves its place to another. */
static struct usage *usage_of(struct lately *lately, const struct track *track)
{
    vector_each (usage, &lately->usages) {
        if (usage->process == track->process->id.number)
            return usage;
    }
    vector_each (usage, &lately->usages) {
        if (usage->process == 0 || usage->time + sample_life_ns(lately->trace) < track->now)
            return usage;
    }
    return vector_push(&lately->usages);
}

static void on_system(void *state, const struct track *track, const struct event *event)
{
    struct usage *usage = usage_of(state, track);
    if (event->kind == EVENT_PROCESS_END) {
        *usage = (struct usage){.sample.resident = UNKNOWN};
        return;
    }
    const struct system_event *sample = &event->fields->system;
    bool goes_on = usage->process == track->process->id.number && usage->time < track->now &&
                   usage->sample.cpu_ns >= 0 && sample->cpu_ns >= usage->sample.cpu_ns;
    double cores = goes_on ? (double)(sample->cpu_ns - usage->sample.cpu_ns) /
                                 (double)(track->now - usage->time)
                           : -1;
    *usage = (struct usage){track->process->id.number, track->now, *sample, cores};
}

struct lately *lately_begin(struct trace *trace)
{
    static const enum event_kind kinds[] = {EVENT_SYSTEM, EVENT_PROCESS_END, 0};
    struct lately *lately = NEW(struct lately);
    lately->trace = trace;
    trace_observe(trace, (struct observer){lately, .on_node = on_node, .on_stage = on_stage,
                                           .on_batch = on_batch, .on_token = on_token,
                                           .on_execution = on_execution, .on_kind = on_system,
                                           .kinds = kinds});
    return lately;
}

static uint64_t window_ns(const struct trace *trace)
{
    uint64_t from = MAX(first_second(trace->duration) * NS_PER_SECOND, trace->file.unread_ns);
    return trace->duration - MIN(from, trace->duration);
}

static const char *window_words(const struct trace *trace)
{
    return format("last %.0f s", MAX((double)window_ns(trace) / NS_PER_SECOND + 0.49, 1));
}

/* A pass of a prompt may take longer than the window, so its speed is that of the latest ones. */
static void add_speeds(const struct lately *lately, struct result *result)
{
    const struct trace *trace = lately->trace;
    uint64_t ended = lately->last_prompt_ended;
    struct value generated =
        value_if(trace->models.count > 1,
                 ratio_value((double)recent_total(&lately->generated, trace->duration) * 1e9,
                             (double)window_ns(trace)));
    struct value prompt = ratio_value((double)recent_total(&lately->prompt_tokens, ended) * 1e9,
                                      (double)recent_total(&lately->prompt_ns, ended));
    result_fact(result, "window_ns", uint_value(window_ns(trace)));
    result_fact(result, "generated_tokens_per_s", generated);
    result_fact(result, "prompt_tokens_per_s", prompt);
    result_headline(result,
                    generated.type ? format("%s tokens/s generated in the %s",
                                            show_real(generated.real), window_words(trace))
                                   : NULL,
                    prompt.type ? format("latest prompts %s tokens/s", show_real(prompt.real))
                                : NULL);
}

static void add_usage(const struct lately *lately, struct result *result)
{
    uint64_t count = 0;
    uint64_t resident = 0;
    uint64_t anonymous = 0;
    double cores = -1;
    vector_each (usage, &lately->usages) {
        if (usage->time + sample_life_ns(lately->trace) < lately->trace->duration ||
            usage->sample.resident < 0)
            continue;
        count++;
        resident += (uint64_t)usage->sample.resident;
        anonymous += (uint64_t)MAX(usage->sample.anonymous, 0);
        cores = usage->cores < 0 ? cores : MAX(cores, 0) + usage->cores;
    }
    result_fact(result, "resident_bytes", value_if(count, uint_value(resident)));
    result_fact(result, "anonymous_bytes", value_if(count, uint_value(anonymous)));
    result_fact(result, "cores_busy", value_if(cores >= 0, real_value(cores)));
    if (count > 0)
        result_headline(result,
                        format("memory %s%s, of which %s is not mapped files",
                               show_scaled((double)resident, "B"),
                               count > 1 ? format(" in %s", show_plural(count, "process")) : "",
                               show_scaled((double)anonymous, "B")),
                        cores >= 0 ? format("%.1f cores busy", cores) : NULL);
}

void lately_facts(const struct lately *lately, struct result *result)
{
    add_speeds(lately, result);
    add_usage(lately, result);
}

void lately_ops(const struct lately *lately, struct result *result)
{
    static const struct table_column columns[] = {
        {"op", "op"},
        {"weight"},
        {"weight_label", "weight", UNIT_LABEL},
        {"backend", "backend", UNIT_LABEL, true},
        {"total_ns", "time", UNIT_NS},
        {"share", "share", UNIT_BAR},
        {0},
    };
    const struct trace *trace = lately->trace;
    const char *title =
        format("ops in the %s%s", window_words(trace),
               trace->history.first_part > 0 ? ", in the few passes that were timed" : "");
    struct table *table = result_table(result, "ops", title, columns);
    uint64_t all = 0;
    vector_each (op, &lately->ops)
        all += recent_total(&op->ns, trace->duration);
    vector_each (op, &lately->ops) {
        const struct graph_node *node = &trace->nodes.items[op->node];
        uint64_t ns = recent_total(&op->ns, trace->duration);
        if (ns > 0)
            table_add(table, text_value(node->op), label_value(node->role),
                      label_value(node->label), label_value(node->backend), uint_value(ns),
                      ratio_value((double)ns, (double)all));
    }
    table_sort(table, "total_ns");
    table->rows_shown = OPS_SHOWN;
}
