/* The steps view: the run as numbered steps, each with its verdict. */
#include "core/format/faults.h"
#include "tool/analysis/steps/faults.h"
#include "tool/analysis/steps/passage.h"
#include "tool/analysis/steps/words.h"
#include "tool/base/units.h"

enum {
    PASSES_SHOWN = 2,
    PASSES_SHOWN_OF_RANGE = 64,
    MOST_PASSES_SHOWN = 4096,
    STEPS_LISTED = 20000 /* rows are kept in memory; those that fail are listed beyond it */
};

struct shown {
    bool is_news;
    uint64_t start;
    struct passage passage;
};

struct steps {
    const struct analysis *analysis;
    struct step_builder *builder;
    struct table *table;
    uint64_t passes;
    uint64_t unlisted;
    struct map codes_shown;
    VECTOR(struct shown) shown;
    struct brick_profile profile;
};

static struct value stat_value(const struct listed_step *step, double value)
{
    return value_if(step->output.stats.count > 0, real_value(value));
}

static void list_step(struct steps *steps, const struct step_list *pass, size_t index)
{
    const struct listed_step *step = &pass->steps.items[index];
    const struct tensor_event *stats = &step->output.stats;
    const struct fault_event *fault = worst_fault(step);
    if (step->is_left_out ||
        (step->request >= 0 &&
         !trace_holds_request(steps->analysis->trace, (uint64_t)step->request)) ||
        (step->layer >= 0 && !fault && !range_holds(steps->analysis->query->layers, step->layer)))
        return;
    if (table_rows(steps->table) >= (size_t)STEPS_LISTED * (fault ? 2 : 1)) {
        steps->unlisted++;
        return;
    }
    const struct listed_step *failed = NULL;
    table_add(
        steps->table, count_value(pass->place.token), count_value(step->request),
        count_value(step->iteration), value_if(step->step, int_value(step_number(step->step))),
        string_value(step->step ? step_name(step->step) : NULL), count_value(step->layer),
        uint_value(step->depth), uint_value(step->start), count_value(step->duration),
        string_value(shape_words(step->input.shape)), string_value(shape_words(step->output.shape)),
        stat_value(step, stats->min), stat_value(step, stats->max), stat_value(step, stats->mean),
        stat_value(step, stats->std), stat_value(step, stats->l2),
        value_if(stats->count > 0, uint_value(stats->nan_count)),
        value_if(stats->count > 0, uint_value(stats->inf_count)),
        string_value(details_words(steps->analysis->trace, step, steps->analysis->query->verbose)),
        string_value(step_status(pass, index, &failed)),
        fault ? text_value(text_copy(fault->code)) : NO_VALUE,
        string_value(fault ? fault_words(fault) : NULL),
        string_value(fault ? fault_hint(fault->code) : NULL));
}

/* Whether it has the first fault of a kind, or is the first to fail or be cut short. */
static bool has_news(struct steps *steps, const struct step_list *pass)
{
    size_t known = steps->codes_shown.keys.count;
    if (pass->has_failed)
        map_number(&steps->codes_shown, text_of("failed"));
    vector_each (step, &pass->steps) {
        vector_each (fault, &step->faults)
            map_number(&steps->codes_shown, fault->code);
        if (step->is_unfinished)
            map_number(&steps->codes_shown, text_of(""));
    }
    return steps->codes_shown.keys.count > known;
}

/* An early pass is told late if one of its requests ended there. It takes a later one's place. */
static struct shown *latest_after(struct steps *steps, uint64_t start)
{
    struct shown *latest = NULL;
    vector_each (shown, &steps->shown) {
        if (!shown->is_news && shown->start > (latest ? latest->start : start))
            latest = shown;
    }
    return latest;
}

static void on_pass(void *context, const struct step_list *pass)
{
    struct steps *steps = context;
    const struct query *query = steps->analysis->query;
    bool is_covered = query_covers(query, pass->place);
    bool is_news = (is_covered || (!query_filters(query) && query_selects(query, pass->place))) &&
                   has_news(steps, pass);
    if (!is_covered && !is_news)
        return;
    for (size_t i = 0; i < pass->steps.count; i++)
        list_step(steps, pass, i);
    profile_merge(&steps->profile, &pass->profile);

    size_t wanted = query_rows(query, query->tokens.is_set ? PASSES_SHOWN_OF_RANGE : PASSES_SHOWN);
    struct shown *place = steps->passes++ < MIN(wanted, (size_t)MOST_PASSES_SHOWN) || is_news
                              ? vector_push(&steps->shown)
                              : latest_after(steps, pass->start);
    if (place)
        *place = (struct shown){is_news, pass->start, passage_of(steps->analysis, pass)};
}

static void *begin(const struct analysis *analysis)
{
    static const struct table_column columns[] = {
        {"token"},       {"request"},     {"iteration"},    {"number"},
        {"step"},        {"layer"},       {"depth"},        {"start_ns"},
        {"duration_ns"}, {"input_shape"}, {"output_shape"}, {"min"},
        {"max"},         {"mean"},        {"std"},          {"l2"},
        {"nan_count"},   {"inf_count"},   {"details"},      {"status"},
        {"code"},        {"message"},     {"hint"},         {0},
    };
    struct steps *steps = NEW(struct steps);
    steps->analysis = analysis;
    steps->table = result_table(analysis->result, "steps", NULL, columns);
    steps->builder = steps_begin(analysis->trace, analysis->query->steps_left_out, on_pass, steps);
    return steps;
}

static void add_times(const struct steps *steps, const char *key, const struct brick_time *times,
                      const char *const *names, size_t count)
{
    static const struct table_column columns[] = {
        {"name"}, {"count"}, {"total_ns"}, {"share"}, {0}};
    struct table *table = result_table(steps->analysis->result, key, NULL, columns);
    for (size_t i = 0; i < count; i++) {
        if (times[i].count > 0)
            table_add(table, string_value(names[i]), uint_value(times[i].count),
                      uint_value(times[i].ns),
                      ratio_value((double)times[i].ns, (double)steps->profile.all.ns));
    }
}

static int by_start(const void *a, const void *b)
{
    return ORDER(((const struct shown *)a)->start, ((const struct shown *)b)->start);
}

static void finish(const struct analysis *analysis, void *state)
{
    struct steps *steps = state;
    struct result *result = analysis->result;
    steps_end(steps->builder);
    vector_sort(&steps->shown, by_start);
    vector_each (shown, &steps->shown)
        *vector_push(&result->passages) = shown->passage;
    add_times(steps, "bricks", steps->profile.bricks, brick_names, BRICK_LIMIT);
    add_times(steps, "categories", steps->profile.categories, category_names, CATEGORY_LIMIT);

    if (steps->passes > steps->shown.count)
        *vector_push(&result->passages) =
            (struct passage){format("… and %s more; --tokens 5 or --top all shows others",
                                    show_count(steps->passes - steps->shown.count))};
    result_fact(result, "steps_unlisted", uint_value(steps->unlisted));
    if (steps->passes == 0) {
        explain_empty(
            analysis, "steps",
            "They come from llama.cpp, or from an engine that marks them (docs/engines.md).");
        return;
    }
    result->closing = format("%s, %s", show_plural(trace_faults(analysis->trace, false), "error"),
                             show_plural(trace_faults(analysis->trace, true), "warning"));
}

const struct view steps_view = {
    "steps", "each step from tokenizing to sampling, with its errors", true, begin, finish, true};
