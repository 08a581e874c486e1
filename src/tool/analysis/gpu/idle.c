/* Adds the tokens' idle time up by phase. */
#include "tool/analysis/gpu/idle.h"

#include "tool/analysis/devices/devices.h"
#include "tool/base/units.h"

struct idle_phase {
    uint64_t all_ns;
    uint64_t idle_ns;
    struct idle_cause causes[IDLE_CAUSES]; /* the largest first */
};

static int by_time(const void *a, const void *b)
{
    return ORDER(((const struct idle_cause *)b)->ns, ((const struct idle_cause *)a)->ns);
}

/* Zeroed unless all the devices' work is known. */
static struct idle_phase idle_in(const struct analysis *analysis, enum phase phase)
{
    const struct busy *busy = analysis->devices->busy;
    struct idle_phase sum = {0};
    if (!busy_knows_causes(busy))
        return sum;
    /* Where only some passes have these, they would seem to take almost no time. */
    static const enum host_task in_pass[] = {HOST_BUILD, HOST_LAUNCH, HOST_COMPUTE, HOST_COPY};
    bool is_sampled = analysis->overview->phases[phase].untimed_batches > 0;
    vector_each (token, &busy->by_token) {
        if (token->phase != phase)
            continue;
        sum.all_ns += busy_token_ns(token);
        sum.idle_ns += busy_token_ns(token) - token->time.busy_ns;
        struct idle_parts parts = busy_token_idle(token);
        for (size_t i = 0; is_sampled && i < COUNT_OF(in_pass); i++) {
            parts.ns[HOST_PASS] += parts.ns[in_pass[i]];
            parts.ns[in_pass[i]] = 0;
        }
        for (size_t i = 0; i < IDLE_CAUSES; i++)
            sum.causes[i] =
                (struct idle_cause){idle_cause_names[i], sum.causes[i].ns + parts.ns[i]};
    }
    qsort(sum.causes, IDLE_CAUSES, sizeof *sum.causes, by_time);
    return sum;
}

static void add_rows(const struct analysis *analysis, struct table *table, enum phase phase)
{
    struct idle_phase idle = idle_in(analysis, phase);
    uint64_t tokens = analysis->overview->phases[phase].tokens;
    for (const struct idle_cause *cause = idle.causes;
         cause < idle.causes + IDLE_CAUSES && cause->ns > 0; cause++)
        table_add(table, string_value(cause->doing), string_value(phase_name(phase)),
                  uint_value(cause->ns), tokens ? uint_value(cause->ns / tokens) : NO_VALUE,
                  ratio_value((double)cause->ns, (double)idle.all_ns));
}

struct table *idle_table(const struct analysis *analysis)
{
    static const struct table_column columns[] = {
        {"host", "the host was"},
        {"phase", "phase"},
        {"idle_ns", "idle", UNIT_NS},
        {"per_token_ns", "per token", UNIT_NS},
        {"share", "of the phase", UNIT_BAR},
        {0},
    };
    struct table *table =
        result_table(analysis->result, "idle", "while the device was idle", columns);
    add_rows(analysis, table, PHASE_DECODE);
    add_rows(analysis, table, PHASE_PREFILL);
    return table;
}

void idle_headline(const struct analysis *analysis)
{
    struct idle_phase idle = idle_in(analysis, PHASE_DECODE);
    struct value share = ratio_value((double)idle.idle_ns, (double)idle.all_ns);
    result_fact(analysis->result, "decode_idle_share", share);
    if (idle.idle_ns > 0)
        result_headline(analysis->result,
                        format("device idle for %s of decode (%s: %s)", show_share(share.real),
                               idle.causes->doing,
                               show_share((double)idle.causes->ns / (double)idle.all_ns)));
}

struct idle_cause idle_main_cause(const struct analysis *analysis, bool skips_cpu)
{
    struct idle_phase idle = idle_in(analysis, PHASE_DECODE);
    struct idle_cause cause =
        idle.causes[skips_cpu && idle.causes[0].doing == idle_cause_names[HOST_COMPUTE]];
    return cause.ns > 0 && cause.doing != idle_cause_names[IDLE_UNTOLD] ? cause
                                                                        : (struct idle_cause){0};
}

uint64_t idle_while_computing(const struct analysis *analysis)
{
    struct idle_phase idle = idle_in(analysis, PHASE_DECODE);
    for (size_t i = 0; i < IDLE_CAUSES; i++) {
        if (idle.causes[i].doing == idle_cause_names[HOST_COMPUTE])
            return idle.causes[i].ns;
    }
    return 0;
}
