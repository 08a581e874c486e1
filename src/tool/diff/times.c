/* Where the time changed, by op and by layer. That is description: one run each proves nothing. */
#include <inttypes.h>
#include <math.h>

#include "tool/base/units.h"
#include "tool/diff/comparison.h"

enum {
    CHANGES_SHOWN = 4
};

struct times {
    struct map keys;
    VECTOR(struct { double ns[2]; }) by_key;
};

static void add_run(struct times *times, const struct run *run, int side, enum phase phase,
                    bool by_layer)
{
    double tokens = (double)MAX(run->analysis.overview->phases[phase].tokens, 1);
    for (size_t i = 0; i < run->totals->by_node[phase].count; i++) {
        const struct graph_node *node = &run->trace->nodes.items[i];
        uint64_t ns = run->totals->by_node[phase].items[i].tally.ns;
        const char *name = !by_layer         ? op_label(node)
                           : node->layer < 0 ? "outside"
                                             : format("%" PRId64, node->layer);
        if (ns > 0 && (!run->is_one_of_several || node->model == run->model->id))
            vector_at(&times->by_key, map_number(&times->keys, text_of(name)))->ns[side] +=
                (double)ns / tokens;
    }
}

static void add_table(struct comparison *comparison, enum phase phase, bool by_layer)
{
    static const struct table_column columns[] = {{"name", "name"},
                                                  {"phase"},
                                                  {"a_ns", "A", UNIT_NS},
                                                  {"b_ns", "B", UNIT_NS},
                                                  {"change_ns", "change", UNIT_NS},
                                                  {"size_of_change_ns"},
                                                  {0}};
    struct times times = {0};
    add_run(&times, comparison->a, 0, phase, by_layer);
    add_run(&times, comparison->b, 1, phase, by_layer);
    /* Beside a fault it would only be in the way. */
    const char *title =
        comparison->verdict == VERDICT_DIVERGED && comparison->has_tensors
            ? NULL
            : format("time %s, by %s: one run each, which proves no speed-up",
                     phase == PHASE_OTHER ? "in graphs" : format("per %s token", phase_name(phase)),
                     by_layer ? "layer" : "op");
    struct table *table =
        result_table(comparison->result, by_layer ? "time_by_layer" : "time_by_op", title, columns);
    table->rows_shown = rows_to_show(comparison, CHANGES_SHOWN);
    for (size_t i = 0; i < times.by_key.count; i++) {
        const double *ns = times.by_key.items[i].ns;
        table_add(table, text_value(times.keys.keys.items[i]), string_value(phase_name(phase)),
                  value_if(ns[0] > 0, real_value(ns[0])), value_if(ns[1] > 0, real_value(ns[1])),
                  real_value(ns[1] - ns[0]), real_value(fabs(ns[1] - ns[0])));
    }
    table_sort(table, "size_of_change_ns");
}

static struct value tokens_per_s(const struct run *run)
{
    struct result facts = {0};
    overview_speed_facts(run->analysis.overview, &facts);
    return result_get(&facts, "tokens_per_s");
}

void compare_times(struct comparison *comparison)
{
    struct value a = tokens_per_s(comparison->a);
    struct value b = tokens_per_s(comparison->b);
    result_fact(comparison->result, "a_tokens_per_s", a);
    result_fact(comparison->result, "b_tokens_per_s", b);
    if (a.type != VALUE_NULL && b.type != VALUE_NULL)
        result_headline(comparison->result, format("decode: %s tokens/s in A, and %s in B",
                                                   show_real(a.real), show_real(b.real)));

    static const enum phase phases[] = {PHASE_DECODE, PHASE_PREFILL, PHASE_OTHER};
    for (const enum phase *phase = phases; phase < phases + COUNT_OF(phases); phase++) {
        if (comparison->a->totals->by_node[*phase].count > 0 &&
            comparison->b->totals->by_node[*phase].count > 0) {
            add_table(comparison, *phase, false);
            add_table(comparison, *phase, true);
            return;
        }
    }
}
