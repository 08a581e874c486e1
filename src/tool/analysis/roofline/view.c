/* The roofline view: each operation against the machine's limits, and the speed that they allow. */
#include "tool/analysis/roofline/view.h"

#include "core/format/bound.h"
#include "tool/analysis/operations/ops.h"
#include "tool/analysis/roofline/device.h"
#include "tool/base/machine.h"
#include "tool/base/units.h"
#include "tool/dialect/backends.h"

enum {
    OPS_SHOWN = 8 /* of each phase */
};

/* Operations whose bytes are not known raise the limit, so they must be a small part of the time.
 */
static const double LEAST_KNOWN = 0.9;
static const double FAR_FROM_LIMIT = 0.5;     /* below this, the run could be twice as fast */
static const double WORTH_MORE_THREADS = 1.2; /* less may be the noise of the measurement */

struct roof roof_of_run(const struct analysis *analysis)
{
    const struct trace *trace = analysis->trace;
    return roof_for(roofs_load(roofs_path(trace->recording.cpu)), trace->workers);
}

static const struct table_column columns[] = {
    {"op", "op"},
    {"weight"},
    {"weight_label", "weight", UNIT_LABEL},
    {"backend"},
    {"phase"},
    {"total_ns"},
    {"share", "share", UNIT_SHARE},
    {"bytes_per_s", "memory", UNIT_BYTE_RATE},
    {"bandwidth_share", "of limit", UNIT_SHARE},
    {"flops_per_s", "compute", UNIT_FLOP_RATE},
    {"peak_share", "of limit", UNIT_SHARE},
    {"flops_per_byte", "FLOP/B", UNIT_PLAIN, true},
    {"bound", "nearer limit", UNIT_PLAIN, true},
    {"least_ns"},
    {"bytes_are_upper_bound"},
    {0},
};

static struct value share_of(struct value rate, uint64_t limit)
{
    return value_if(rate.type != VALUE_NULL, ratio_value(rate.real, (double)limit));
}

/* The least time that the roof allows, or 0. What is not known is taken to cost nothing. */
static double least_ns(const struct tally *tally, struct roof roof)
{
    return roof.threads ? 1e9 * MAX((double)tally->bytes / (double)roof.bytes_per_s,
                                    (double)tally->flops / (double)roof.flops_per_s)
                        : 0;
}

static void add_row(const struct analysis *analysis, struct table *table, enum phase phase,
                    const struct op_group *group, struct roof roof)
{
    const struct tally *tally = &group->tally;
    struct layer_costs costs = {0};
    tally_costs(tally, &costs);
    double least = MIN(least_ns(tally, roof), 0x1p63);
    table_add(table, text_value(group->example->op), label_value(group->example->role),
              label_value(group->example->label), label_value(group->example->backend),
              string_value(phase_name(phase)), uint_value(tally->ns),
              tally_share(analysis, tally, phase), tally_own_byte_rate(tally),
              share_of(tally_own_byte_rate(tally), roof.bytes_per_s), tally_own_flop_rate(tally),
              share_of(tally_own_flop_rate(tally), roof.flops_per_s),
              value_if(costs.flops >= 0 && costs.bytes > 0,
                       ratio_value((double)costs.flops, (double)costs.bytes)),
              string_value(roof.threads ? bound_name(bound_of(costs, balance_of(roof))) : NULL),
              value_if(least > 0, uint_value((uint64_t)least)), bool_value(tally->may_move_less));
}

/* The tokens a second that the roof allows, which says nothing of a run on a device. */
static struct value speed_limit(const struct analysis *analysis, const struct node_totals *totals,
                                enum phase phase, struct roof roof)
{
    op_groups groups = ops_by_group(totals, phase);
    double sum_ns = 0;
    vector_each (group, &groups)
        sum_ns += least_ns(&group->tally, roof);
    double tokens = (double)phase_timed_tokens(&analysis->overview->phases[phase]);
    return value_if(tokens > 0 && !analysis->overview->has_device &&
                        !analysis->query->layers.is_set,
                    ratio_value(tokens * 1e9, sum_ns));
}

static void add_limit_facts(const struct analysis *analysis, const struct node_totals *totals,
                            struct roof roof)
{
    result_fact(analysis->result, "tokens_per_s_limit",
                speed_limit(analysis, totals, PHASE_DECODE, roof));
    result_fact(analysis->result, "prompt_tokens_per_s_limit",
                speed_limit(analysis, totals, PHASE_PREFILL, roof));
}

static double speed_of(const struct result *result, enum phase phase)
{
    return value_number(
        result_get(result, phase == PHASE_DECODE ? "tokens_per_s" : "prompt_tokens_per_s"));
}

static bool knows_most_costs(const struct node_totals *totals, enum phase phase)
{
    struct tally all = {0};
    vector_each (total, &totals->by_node[phase])
        tally_add(&all, &total->tally);
    return all.ns > 0 && (double)all.bytes_ns >= LEAST_KNOWN * (double)all.ns;
}

/* Machines whose CPUs have one name may differ in all else. And reading tensors slows a run. */
static bool is_comparable(const struct analysis *analysis)
{
    const struct trace *trace = analysis->trace;
    return text_equal(trace->recording.host, text_of(machine_name())) && trace->workers > 0 &&
           !analysis->overview->has_device && !analysis->query->layers.is_set &&
           result_get(analysis->result, "tensor_rows").u == 0 &&
           !result_get(analysis->result, "verified").type && trace->experiments == 0;
}

bool add_nearness_to_limit(const struct analysis *analysis, const struct node_totals *totals,
                           enum phase phase)
{
    struct result *result = analysis->result;
    bool compares = is_comparable(analysis) && knows_most_costs(totals, phase) &&
                    (phase == PHASE_PREFILL || phase == PHASE_DECODE);
    roofs all = compares ? roofs_load(roofs_path(analysis->trace->recording.cpu)) : (roofs){0};
    struct roof own = roof_for(all, analysis->trace->workers);
    struct roof widest = roof_for(all, 0);
    add_limit_facts(analysis, totals, own);
    add_device_bandwidth(analysis, totals);
    const struct model *only = analysis->query->only_model;
    if (compares && !own.threads && !overview_has_no_tokens(analysis->overview) &&
        (!only || only == trace_main_model(analysis->trace)))
        result_headline(result, "to compare this with the machine's limit, run `sonde doctor "
                                "--roofline` once");
    double limit = value_number(speed_limit(analysis, totals, phase, own));
    double speed = speed_of(result, phase);
    if (limit <= 0 || speed <= 0)
        return false;
    double widest_limit = value_number(speed_limit(analysis, totals, phase, widest));
    result_headline(result,
                    format("%s reaches %s of this machine's limit on %s (%s tokens/s)",
                           phase_name(phase), show_share(speed / limit),
                           show_plural(own.threads, "thread"), show_real(limit)),
                    speed > limit ? "caches and 8-bit arithmetic can pass that limit" : NULL,
                    widest_limit >= limit * WORTH_MORE_THREADS
                        ? format("%s would allow %s", show_plural(widest.threads, "thread"),
                                 show_real(widest_limit))
                        : NULL);
    return speed < FAR_FROM_LIMIT * limit;
}

static void add_phase(const struct analysis *analysis, const struct node_totals *totals,
                      enum phase phase, struct table *all, struct roof roof)
{
    op_groups groups = ops_by_group(totals, phase);
    struct table *digest = result_table(analysis->result, NULL, phase_name(phase), columns);
    digest->rows_shown = query_rows(analysis->query, OPS_SHOWN);
    vector_each (group, &groups) {
        struct roof own = roof;
        if (backend_is_device(group->example->backend))
            own = (struct roof){.bytes_per_s = group->tally.kernels ? device_peak(analysis) : 0};
        add_row(analysis, all, phase, group, own);
        add_row(analysis, digest, phase, group, own);
    }
}

static const char *limit_in_words(const struct result *result, enum phase phase, const char *key)
{
    struct value limit = result_get(result, key);
    return limit.type == VALUE_NULL
               ? NULL
               : format("%s at most %s tokens/s (this run: %s)", phase_name(phase),
                        show_real(limit.real), show_share(speed_of(result, phase) / limit.real));
}

static void *begin(const struct analysis *analysis)
{
    return node_totals_begin(analysis);
}

static void finish(const struct analysis *analysis, void *state)
{
    struct result *result = analysis->result;
    struct roof roof = roof_of_run(analysis);
    struct table *all = result_table(result, "roofline", NULL, columns);
    for (enum phase phase = PHASE_LIMIT; phase-- > 0;)
        add_phase(analysis, state, phase, all, roof);
    result_fact(result, "peak_bytes_per_s", value_if(roof.threads, uint_value(roof.bytes_per_s)));
    result_fact(result, "peak_flops_per_s", value_if(roof.threads, uint_value(roof.flops_per_s)));
    add_limit_facts(analysis, state, roof);
    bool is_on_device = add_device_bandwidth(analysis, state);
    if (roof.threads)
        result_headline(result, format("this machine, on %s: %s and %s in f32",
                                       show_plural(roof.threads, "thread"),
                                       show_scaled((double)roof.bytes_per_s, "B/s"),
                                       show_scaled((double)roof.flops_per_s, "FLOP/s")));
    else if (!is_on_device)
        result_finding(
            result, SEVERITY_NOTE, "no-roofline",
            format("There are no measured limits here for the CPU of this trace%s%s.",
                   analysis->trace->recording.cpu.size ? ", " : "",
                   text_copy(analysis->trace->recording.cpu).bytes),
            "Run `sonde doctor --roofline` on the machine that recorded it, while that is "
            "idle, and report there.");
    result_headline(result, limit_in_words(result, PHASE_DECODE, "tokens_per_s_limit"),
                    limit_in_words(result, PHASE_PREFILL, "prompt_tokens_per_s_limit"));
    if (table_rows(all) == 0)
        explain_empty(analysis, "operations", NO_OPS_HINT);
}

const struct view roofline_view = {
    "roofline", "operations against this machine's limits (doctor --roofline)", true, begin, finish,
    true};
