/* The layers view. */
#include "tool/analysis/roofline/view.h"
#include "tool/analysis/layers/experts.h"
#include "tool/analysis/layers/profiles.h"
#include "tool/base/units.h"

enum {
    KINDS_SHOWN = 8
};

struct sources {
    struct declared *declared;
    struct derived *derived;
    struct expert_loads *experts;
};

/* Whose balance has decided between memory and compute, in some row. */
struct judged {
    bool on_cpu;
    bool on_gpu;
};

static void *begin(const struct analysis *analysis)
{
    struct sources *sources = NEW(struct sources);
    *sources = (struct sources){declared_begin(analysis), derived_begin(analysis),
                                expert_loads_begin(analysis)};
    return sources;
}

static struct value hit_rate(const struct profile *profile)
{
    double rate = hit_rate_of(profile->references, profile->misses);
    return value_if(rate >= 0, real_value(rate));
}

static void add_row(const struct analysis *analysis, struct table *table, enum phase phase,
                    const struct profile *profile, double whole_ns, double balance,
                    struct judged *judged)
{
    const struct tally *tally = &profile->tally;
    struct layer_costs costs = profile->costs;
    tally_costs(tally, &costs);
    struct layer_costs own = costs;
    own.sync_ns = (int64_t)((uint64_t)own.sync_ns - profile->overlapped_ns);
    int bound = profile->has_untimed ? SONDE_BOUND_UNKNOWN : bound_of(own, balance);
    if (bound == SONDE_BOUND_MEMORY || bound == SONDE_BOUND_COMPUTE)
        *(MAX(own.gpu_ns, 0) > own.cpu_ns ? &judged->on_gpu : &judged->on_cpu) = true;
    table_add(table, string_value(phase_name(phase)), count_value(profile->layer),
              text_value(profile->name), uint_value(tally->count), uint_value(tally->ns),
              ratio_value((double)tally->ns, whole_ns), tally_per_token(analysis, tally, phase),
              string_value(bound_name(bound)), count_value(costs.cpu_ns), count_value(costs.gpu_ns),
              count_value(costs.copy_ns), count_value(costs.sync_ns), hit_rate(profile),
              tally_flops(tally), tally_bytes(tally), tally_byte_rate(tally),
              tally_flop_rate(tally),
              string_value(profile->slowest ? op_label(profile->slowest) : NULL),
              label_value(profile->type), label_value(profile->input), label_value(profile->output),
              count_value(profile->parameters), count_value(profile->footprint));
}

static bool is_alike(const struct profile *a, const struct profile *b)
{
    return text_equal(a->type, b->type) && text_equal(a->input, b->input) &&
           text_equal(a->output, b->output) && a->parameters == b->parameters &&
           a->footprint == b->footprint && a->tally.flops == b->tally.flops;
}

/* For people: neighbours that are alike share a row. */
static void add_makeup(const struct analysis *analysis, enum phase phase, profiles all)
{
    static const struct table_column columns[] = {
        {"name", "layer"},
        {"type", "type", UNIT_LABEL},
        {"input", "input", UNIT_LABEL, true},
        {"output", "output", UNIT_LABEL, true},
        {"parameters", "parameters", UNIT_COUNT},
        {"footprint_bytes", "footprint", UNIT_BYTES},
        {"flops", "FLOPs in all", UNIT_COUNT},
        {0},
    };
    struct table *table = result_table(analysis->result, NULL, "what each is", columns);
    table->rows_shown = query_rows(analysis->query, KINDS_SHOWN);
    for (size_t first = 0, last = 0; first < all.count; first = ++last) {
        const struct profile *profile = &all.items[first];
        while (last + 1 < all.count && is_alike(profile, &all.items[last + 1]))
            last++;
        if (profile->type.size + profile->output.size > 0 || profile->parameters >= 0)
            table_add(table,
                      last > first ? string_value(format("%s to %s", profile->name.bytes,
                                                         all.items[last].name.bytes))
                                   : text_value(profile->name),
                      label_value(profile->type), label_value(profile->input),
                      label_value(profile->output), count_value(profile->parameters),
                      count_value(profile->footprint), tally_flops(&profile->tally));
    }
}

static void tell_balances(const struct analysis *analysis, double balance, struct judged judged)
{
    bool cpu_counts = judged.on_cpu || !(judged.on_gpu || analysis->overview->has_device);
    result_fact(analysis->result, "flops_per_byte_at_balance",
                value_if(balance > 0 && cpu_counts, real_value(balance)));
    if (judged.on_gpu)
        result_headline(
            analysis->result,
            format("memory or compute: assuming %d FLOPs a byte for the GPU", USUAL_GPU_BALANCE));
    if (judged.on_cpu && balance == 0)
        result_headline(analysis->result,
                        format("memory or compute: assuming %d FLOPs a byte for this CPU, which "
                               "`sonde doctor --roofline` measures",
                               USUAL_CPU_BALANCE));
}

static void finish(const struct analysis *analysis, void *state)
{
    static const struct table_column columns[] = {
        {"phase", "phase"},
        {"layer"},
        {"name", "layer"},
        {"count"},
        {"total_ns", "total", UNIT_NS},
        {"share", "share", UNIT_BAR},
        {"per_token_ns", "per token", UNIT_NS, true},
        {"bound", "bound by"},
        {"cpu_ns", "CPU", UNIT_NS},
        {"gpu_ns", "GPU", UNIT_NS},
        {"copy_ns", "copy", UNIT_NS},
        {"sync_ns", "wait", UNIT_NS},
        {"cache_hit_rate", "cache hits", UNIT_SHARE},
        {"flops"},
        {"bytes"},
        {"bytes_per_s", "memory", UNIT_BYTE_RATE, true},
        {"flops_per_s", "compute", UNIT_FLOP_RATE, true},
        {"slowest_op", "slowest op", UNIT_LABEL, true},
        {"type"},
        {"input"},
        {"output"},
        {"parameters"},
        {"footprint_bytes"},
        {0},
    };
    const struct sources *sources = state;
    struct table *table =
        result_table(analysis->result, "layers", "layers, with their share of the phase", columns);
    table->rows_shown = analysis->query->top;
    double balance = balance_of(roof_of_run(analysis));
    struct judged judged = {0};
    for (enum phase phase = PHASE_LIMIT; phase-- > 0;) {
        profiles all = declared_profiles(sources->declared, phase);
        all = all.count ? all : derived_profiles(sources->derived, phase);
        double sum_ns = 0;
        vector_each (profile, &all)
            sum_ns += (double)profile->tally.ns;
        double whole_ns = MAX((double)phase_ns(&analysis->overview->phases[phase]), sum_ns);
        if (table_rows(table) == 0)
            add_makeup(analysis, phase, all);
        vector_each (profile, &all)
            add_row(analysis, table, phase, profile, whole_ns, balance, &judged);
    }
    expert_loads_finish(analysis, sources->experts);
    tell_balances(analysis, balance, judged);
    if (table_rows(table) == 0)
        explain_empty(analysis, "operations", NO_OPS_HINT);
}

const struct view layers_view = {
    "layers", "each layer's time, size and what it is bound by", true, begin, finish, true};
