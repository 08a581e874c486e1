/* --explain: traced runs, which say where the time changed and whether the tokens did. They are no
 * samples for the verdict. */
#include <math.h>

#include "tool/analysis/operations/node_totals.h"
#include "tool/analysis/report/views.h"
#include "tool/base/units.h"
#include "tool/driver/bench/session.h"

enum {
    PARTS_SHOWN = 8,
    MOST_TOKENS = 1 << 16,
    MOST_PARTS = 4096
};

/* One run: its tokens, and the time in each operation, or else in each span itself. */
struct traced {
    const struct trace *trace;
    json_t *tokens;
    VECTOR(uint64_t) self_ns; /* by name */
};

static void on_token(void *state, const struct token *token)
{
    struct traced *traced = state;
    if (token->is_sampled && token->id >= 0 && json_array_size(traced->tokens) < MOST_TOKENS)
        json_array_append_new(traced->tokens, json_integer(token->id));
}

static void on_span(void *state, const struct track *track, const struct span *span)
{
    struct traced *traced = state;
    *vector_at(&traced->self_ns, span->subject) +=
        span->duration - MIN(span->children, span->duration);
}

static void add_part(json_t *parts, const char *name, double ns)
{
    const char *key = json_string_value(document_text(name));
    double earlier = member_number(parts, key);
    if (ns > 0 && (!isnan(earlier) || json_object_size(parts) < MOST_PARTS))
        member_set(parts, key, document_number(ns + (isnan(earlier) ? 0 : earlier)));
}

static json_t *read_trace(void *path)
{
    struct analysis *analysis =
        analysis_begin(path, &(struct query){.phases = (1U << PHASE_LIMIT) - 1});
    struct traced traced = {analysis->trace, json_array()};
    const struct node_totals *totals = node_totals_begin(analysis);
    trace_observe(analysis->trace,
                  (struct observer){&traced, .on_token = on_token, .on_span = on_span});
    analysis_read(analysis);

    json_t *parts = json_object();
    for (enum phase phase = 0; phase < PHASE_LIMIT; phase++) {
        for (size_t i = 0; i < totals->by_node[phase].count; i++)
            add_part(parts, op_label(&traced.trace->nodes.items[i]),
                     (double)totals->by_node[phase].items[i].tally.ns);
    }
    for (uint32_t name = 0; name < traced.self_ns.count; name++)
        add_part(parts, trace_name(traced.trace, name).bytes, (double)traced.self_ns.items[name]);
    return json_pack("{s:o, s:o, s:I}", "parts", parts, "tokens", traced.tokens, METRIC_WALL,
                     (json_int_t)traced.trace->duration);
}

/* `runs` has an array for each contender. */
static bool trace_rounds(struct bench *bench, json_t *runs)
{
    size_t count = bench->options->contenders.count;
    size_t *order = allocate(count, sizeof *order);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(runs, json_array());
    for (int round = 0; round < EXPLAINING_ROUNDS; round++) {
        dice_shuffle(&bench->dice, order, count);
        for (size_t i = 0; i < count; i++) {
            if (!bench_run_once(bench, order[i], (const char *[]){"--no-io", NULL},
                                &(struct ending){0}))
                return false;
            struct failure failure;
            json_t *run = document_from_job(read_trace, (void *)bench->trace, &failure);
            if (!run) {
                result_finding(bench->result, SEVERITY_WARNING, "not-explained",
                               format("%s", failure.message), NULL);
                return false;
            }
            json_array_append_new(json_array_get(runs, order[i]), run);
        }
    }
    return true;
}

/* The median time of a part, or for NULL of the whole run. */
static double median_of(json_t *runs, const char *part)
{
    sample values = {0};
    document_each (run, runs) {
        double ns = part ? member_number(json_object_get(run, "parts"), part)
                         : member_number(run, METRIC_WALL);
        *vector_push(&values) = isnan(ns) ? 0 : ns;
    }
    return summary_of(&values).median;
}

static void add_parts(struct table *table, const char *label, json_t *a, json_t *b)
{
    json_t *parts = json_copy(json_object_get(json_array_get(a, 0), "parts"));
    json_object_update(parts, json_object_get(json_array_get(b, 0), "parts"));
    double whole = median_of(b, NULL) - median_of(a, NULL);
    document_members (name, ignored, parts) {
        double before = median_of(a, name);
        double after = median_of(b, name);
        table_add(table, string_value(label), string_value(name),
                  value_if(before > 0, real_value(before)), value_if(after > 0, real_value(after)),
                  real_value(after - before), finite_value((after - before) / whole),
                  real_value(fabs(after - before)));
    }
}

static json_t *tokens_of(json_t *runs, size_t round)
{
    return json_object_get(json_array_get(runs, round), "tokens");
}

/* The first place where a run of these has another token than `wanted`, or -1. */
static int64_t first_difference(json_t *wanted, json_t *runs)
{
    int64_t first = -1;
    for (size_t round = 0; round < json_array_size(runs); round++) {
        json_t *own = tokens_of(runs, round);
        int64_t at = 0;
        while (json_equal(json_array_get(wanted, (size_t)at), json_array_get(own, (size_t)at)))
            at++;
        if (!json_equal(wanted, own) && (first < 0 || at < first))
            first = at;
    }
    return first;
}

static void compare_tokens(const struct bench *bench, json_t *runs)
{
    struct result *result = bench->result;
    json_t *wanted = tokens_of(json_array_get(runs, 0), 0);
    bool is_repeatable = first_difference(wanted, json_array_get(runs, 0)) < 0;
    bool is_known = is_repeatable && json_array_size(wanted) > 0;
    bool are_same = true;
    for (size_t i = 1; is_known && i < json_array_size(runs); i++) {
        int64_t at = first_difference(wanted, json_array_get(runs, i));
        if (at < 0)
            continue;
        are_same = false;
        struct finding *finding = result_finding(
            result, SEVERITY_WARNING, "tokens-differ",
            format("%s samples other tokens than A, from token %s on.",
                   bench->options->contenders.items[i].label, show_count((uint64_t)at)),
            "Record both with --tensors, and `sonde diff` says whether that is noise or a fault.");
        finding_fact(finding, "token", int_value(at));
    }
    result_fact(result, "same_tokens", value_if(is_known, bool_value(are_same)));
    if (is_known && are_same)
        result_headline(result, format("every traced run sampled the same %s",
                                       show_plural(json_array_size(wanted), "token")));
    if (!is_repeatable)
        result_finding(result, SEVERITY_NOTE, "tokens-vary",
                       "A samples other tokens from run to run, so they cannot be compared.",
                       "Fix the seed, or sample greedily: --temp 0.");
}

void bench_explain(struct bench *bench)
{
    static const struct table_column columns[] = {{"command", "command"},
                                                  {"name", "operation or span"},
                                                  {"a_ns", "A", UNIT_NS},
                                                  {"b_ns", "now", UNIT_NS},
                                                  {"change_ns", "change", UNIT_NS},
                                                  {"share_of_change", "of it all", UNIT_SHARE},
                                                  {"size_of_change_ns"},
                                                  {0}};
    json_t *runs = json_array();
    if (!trace_rounds(bench, runs))
        return;
    struct table *table = result_table(
        bench->result, "explanation",
        format("where the time changed: medians of %d more runs, traced", EXPLAINING_ROUNDS),
        columns);
    table->rows_shown = PARTS_SHOWN;
    for (size_t i = 1; i < json_array_size(runs); i++)
        add_parts(table, bench->options->contenders.items[i].label, json_array_get(runs, 0),
                  json_array_get(runs, i));
    table_sort(table, "size_of_change_ns");
    if (table_rows(table) == 0)
        result_finding(bench->result, SEVERITY_NOTE, "not-explained",
                       "The traced runs have no operations or spans.",
                       "`sonde doctor COMMAND` says what can be recorded.");
    if (!bench->options->traffic) /* whose answers are given */
        compare_tokens(bench, runs);
}
