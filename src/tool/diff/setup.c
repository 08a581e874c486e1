/* Compares what the two runs were given: settings, metadata and weights. */
#include <inttypes.h>

#include "tool/base/units.h"
#include "tool/diff/comparison.h"

enum {
    SETTINGS_SHOWN = 8,
    WEIGHTS_SHOWN = 5
};

static const char *difference_in(const char *what, int64_t a, int64_t b)
{
    return a < 0 || b < 0 || a == b ? NULL
                                    : format("These are different models: A's %s is %" PRId64
                                             ", and B's is %" PRId64 ".",
                                             what, a, b);
}

static bool is_weight_of(const struct run *run, const struct weight_event *weight)
{
    return trace_weight(run->trace, run->model, weight->name) == weight;
}

/* Two trainings of one shape share no weight, and not even the embedding comes out alike. A
 * fine-tune changes every weight too, but only a little. */
static const char *weights_are_unrelated(const struct comparison *comparison)
{
    static const double UNRELATED_ERROR = 0.9;
    size_t differing = 0;
    size_t all = 0;
    vector_each (weight, &comparison->a->trace->weights) {
        if (is_weight_of(comparison->a, weight)) {
            differing += weight_differs(comparison->a, comparison->b, weight->name);
            all++;
        }
    }
    if (differing * 2 <= all)
        return NULL;
    const struct errors *errors =
        errors_between(comparison->a, comparison->b, &comparison->matches);
    const struct shared_tensor *first = first_with_tokens(errors);
    if (first && first->error < UNRELATED_ERROR)
        return NULL;
    return format("These are different models: they have one shape, but %zu of %s differ%s.",
                  differing, show_plural(all, "weight"),
                  first ? ", and so does the very first tensor, entirely" : "");
}

const char *models_differ(const struct comparison *comparison)
{
    const struct model_event *a = &comparison->a->model->about;
    const struct model_event *b = &comparison->b->model->about;
    if (comparison->a->model->id == 0 || comparison->b->model->id == 0)
        return NULL;
    const char *reasons[] = {
        difference_in("number of layers", a->layers, b->layers),
        difference_in("hidden size", a->hidden, b->hidden),
        difference_in("vocabulary", a->vocabulary, b->vocabulary),
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        if (reasons[i])
            return reasons[i];
    }
    return weights_are_unrelated(comparison);
}

static const struct setting_event *setting_named(const setting_list *all, struct text name)
{
    vector_each (setting, all) {
        if (text_equal(setting->name, name))
            return setting;
    }
    return NULL;
}

static void add_if_different(struct table *table, struct text name, struct value a, struct value b)
{
    bool are_equal =
        a.type == b.type && (a.type == VALUE_TEXT ? text_equal(a.text, b.text) : a.u == b.u);
    if (!are_equal)
        table_add(table, text_value(name), a, b);
}

/* Leaves out the words that two commands begin and end with alike. */
static void add_commands(struct table *table, struct value a, struct value b)
{
    if (a.type == VALUE_TEXT && b.type == VALUE_TEXT && !text_equal(a.text, b.text)) {
        const char *words[] = {format(" %s ", a.text.bytes), format(" %s ", b.text.bytes)};
        size_t sizes[] = {strlen(words[0]), strlen(words[1])};
        size_t shorter = MIN(sizes[0], sizes[1]);
        size_t head = 0;
        for (size_t i = 0; i < shorter && words[0][i] == words[1][i]; i++)
            head = starts_with(words[0] + i, " -") || starts_with(words[1] + i, " -") ? i : head;
        size_t tail = 1;
        for (size_t i = 1; i <= shorter - head && words[0][sizes[0] - i] == words[1][sizes[1] - i];
             i++)
            tail = words[0][sizes[0] - i] == ' ' ? i : tail;
        struct value *values[] = {&a, &b};
        for (size_t i = 0; i < COUNT_OF(values); i++) {
            int size = (int)(sizes[i] - tail - head);
            const char *rest = format("%.*s%s", size, words[i] + head, tail > 1 ? " …" : "");
            *values[i] = string_value(size == 0 ? "…" : head ? format("…%s", rest) : rest + 1);
        }
    }
    add_if_different(table, text_of("command"), a, b);
}

/* A runtime that tells no settings does not thereby differ in all. */
static void add_settings(struct table *table, const char *prefix, setting_list a, setting_list b)
{
    vector_each (setting, &a) {
        const struct setting_event *other = setting_named(&b, setting->name);
        if (b.count > 0 && setting == setting_named(&a, setting->name) &&
            !text_equal(setting->name, text_of("threads")))
            add_if_different(table, text_of(format("%s%s", prefix, setting->name.bytes)),
                             text_value(setting->value),
                             other ? text_value(other->value) : NO_VALUE);
    }
    vector_each (setting, &b) {
        if (a.count > 0 && !setting_named(&a, setting->name))
            add_if_different(table, text_of(format("%s%s", prefix, setting->name.bytes)), NO_VALUE,
                             text_value(setting->value));
    }
}

void compare_settings(struct comparison *comparison, const model_pairs *pairs)
{
    static const struct table_column columns[] = {
        {"name", "setting"}, {"a", "A", UNIT_LABEL}, {"b", "B", UNIT_LABEL}, {0}};
    static const char *const facts[] = {"runtime", "quantization",    "backends",
                                        "threads", "library_version", "library_features",
                                        "cpu"};
    const struct trace *a = comparison->a->trace;
    const struct trace *b = comparison->b->trace;
    struct table *table =
        result_table(comparison->result, "settings", "settings that differ", columns);
    table->rows_shown = rows_to_show(comparison, SETTINGS_SHOWN);

    vector_each (pair, pairs) {
        bool is_whole = !pair->a && !pair->b;
        const struct model *left = is_whole ? trace_main_model(a) : pair->a;
        const struct model *right = is_whole ? trace_main_model(b) : pair->b;
        /* Two runtimes have other names for all. What they share is compared as hyperparameters. */
        if (left && right && text_equal(left->about.runtime, right->about.runtime))
            add_settings(table,
                         is_whole ? "" : format("%s: ", left->label ? left->label : "no model"),
                         trace_settings(a, left), trace_settings(b, right));
    }
    add_if_different(table, text_of("environment"), label_value(a->recording.environment),
                     label_value(b->recording.environment));
    /* The first two are of one model. */
    for (size_t i = pairs->items->a || pairs->items->b ? 2 : 0; i < COUNT_OF(facts); i++)
        add_if_different(table, text_of(facts[i]),
                         result_get(comparison->a->analysis.result, facts[i]),
                         result_get(comparison->b->analysis.result, facts[i]));
    add_commands(table, result_get(comparison->a->analysis.result, "command"),
                 result_get(comparison->b->analysis.result, "command"));
}

void compare_weights(struct comparison *comparison)
{
    static const struct table_column columns[] = {
        {"name", "weight"}, {"type", "type"}, {"a_l2", "norm in A"}, {"b_l2", "norm in B"}, {0}};
    struct table *table =
        result_table(comparison->result, "weights", "weights that differ", columns);
    table->rows_shown = rows_to_show(comparison, WEIGHTS_SHOWN);
    uint64_t compared = 0;
    uint64_t retyped = 0;
    vector_each (weight, &comparison->a->trace->weights) {
        const struct weight_event *other =
            comparison->options->ignores_weights || !is_weight_of(comparison->a, weight)
                ? NULL
                : trace_weight(comparison->b->trace, comparison->b->model, weight->name);
        bool is_retyped = other && !text_equal(weight->storage, other->storage);
        retyped += is_retyped;
        compared += other && !is_retyped;
        if (other && weight_differs(comparison->a, comparison->b, weight->name))
            table_add(table, text_value(weight->name), text_value(weight->storage),
                      real_value(weight->l2), real_value(other->l2));
    }
    result_fact(comparison->result, "weights_compared", uint_value(compared));
    result_fact(comparison->result, "weights_retyped", uint_value(retyped));
    if (compared > 0)
        *vector_push(&comparison->compared) =
            format("%s%s", show_plural(compared, "weight"),
                   retyped ? format(" (%s more differ in type)", show_count(retyped)) : "");
    if (table_rows(table) == 0)
        return;
    worsen(comparison, VERDICT_DIVERGED);
    struct value name = table_row(table, 0)[0];
    struct finding *finding = result_finding(
        comparison->result, SEVERITY_ERROR, "weight-differs",
        format("The two files hold different values for %s%s.", name.text.bytes,
               table_rows(table) > 1 ? format(" and %s more", show_count(table_rows(table) - 1))
                                     : ""),
        "If they should be the same model, one is damaged or was converted differently. "
        "--ignore-weights "
        "judges by the activations alone.");
    finding_fact(finding, "weight", name);
}
