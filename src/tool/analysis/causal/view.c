/* The causal view: what the program would gain if a span were faster. */
#include "tool/analysis/causal/causal.h"

static const double USUAL_SPEEDUP = 0.2;

enum {
    ROWS_SHOWN = 25
};

struct causal {
    experiments experiments;
    struct what_if *what_if;
};

static void *begin(const struct analysis *analysis)
{
    struct causal *causal = NEW(struct causal);
    experiments_observe(analysis->trace, &causal->experiments);
    causal->what_if = what_if_begin(
        analysis, analysis->query->speedup > 0 ? analysis->query->speedup : USUAL_SPEEDUP);
    return causal;
}

/* Experiments bend a trace's times, so a trace that has any gives no what-if. */
static void finish(const struct analysis *analysis, void *state)
{
    static const struct table_column columns[] = {{"name", "span"},
                                                  {"speedup", "faster by", UNIT_SHARE},
                                                  {"gain", "gain", UNIT_BAR},
                                                  {"low", "from", UNIT_SHARE},
                                                  {"high", "to", UNIT_SHARE},
                                                  {"confidence", "at", UNIT_SHARE, true},
                                                  {"pairs", "pairs", UNIT_COUNT, true},
                                                  {"total_ns", "time in it", UNIT_NS, true},
                                                  {0}};
    struct causal *causal = state;
    bool is_live = causal->experiments.count > 0;
    struct table *table = result_table(analysis->result, "causal", "causal", columns);
    table->rows_shown = query_rows(analysis->query, ROWS_SHOWN);
    result_fact(analysis->result, "method", string_value(is_live ? "live" : "trace"));
    if (is_live)
        predict_from_experiments(analysis, &causal->experiments, table);
    else
        what_if_finish(causal->what_if, table);
    if (table_rows(table) == 0)
        explain_empty(analysis,
                      is_live ? "pairs of experiments with that speed-up" : "spans or operations",
                      is_live ? "`sonde record --causal --speedup` chooses what is tried."
                              : "To mark your own code, see docs/c-api.md.");
}

const struct view causal_view = {"causal", "what the program would gain if a span were faster",
                                 false, begin, finish};
