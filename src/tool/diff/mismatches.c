/* Gathers each run's hyperparameters layer by layer, and compares them. */
#include "tool/diff/mismatches.h"

#include <math.h>

enum {
    MOST_LAYERS = 1024
};

/* An op's parameters are f32, and a configuration's are doubles. */
static const double ROUNDING = 1e-5;

/* NaN for a word. */
static double number_in(const char *value)
{
    char *end = NULL;
    double number = strtod(value, &end);
    return end > value && !*end ? number : NAN;
}

static bool are_same(const char *a, const char *b)
{
    return strcmp(a, b) == 0 || fabs(number_in(a) - number_in(b)) <= ROUNDING * fabs(number_in(a));
}

static const char *setting_of(const struct run *run, const char *name)
{
    setting_list all = trace_settings(run->trace, run->model);
    vector_each (setting, &all) {
        if (strcmp(setting->name.bytes, name) == 0)
            return setting->value.bytes;
    }
    return NULL;
}

/* The run's own setting goes before its file's, whose keys begin with the architecture. */
static const char *entry_of(const struct run *run, const char *key)
{
    const char *own = setting_of(run, key);
    return own ? own : setting_of(run, format("%s.%s", run->model->about.architecture.bytes, key));
}

/* An entry has one value, or one for each layer with commas between. Of a file's arrays the trace
 * has only a few words. */
static const char *value_in_layer(const char *entry, int64_t layer)
{
    if (!entry || strchr(entry, ' '))
        return NULL;
    for (int64_t left = strchr(entry, ',') ? layer : 0; left > 0 && *entry; left--) {
        entry += strcspn(entry, ",");
        entry += *entry == ',';
    }
    const char *value = format("%.*s", (int)strcspn(entry, ","), entry);
    return !value[0] ? NULL : isnan(number_in(value)) ? value : format("%.7g", number_in(value));
}

const char *stated_value(const struct run *run, const char *key)
{
    return value_in_layer(entry_of(run, key), 0);
}

struct given {
    const char *value; /* NULL if it is not known */
    const struct graph_node *node;
};

typedef VECTOR(struct given) given_by_layer;

static given_by_layer values_of(const struct run *run, const struct hyperparameter *which)
{
    given_by_layer layers = {0};
    bool tells_parameters = false;
    vector_each (node, &run->trace->nodes) {
        if (!which->given_to || node->parameters.size == 0 ||
            (run->is_one_of_several && node->model != run->model->id))
            continue;
        tells_parameters = true;
        if (node->layer < 0 || node->layer >= MOST_LAYERS)
            continue;
        struct given *own = vector_at(&layers, (size_t)node->layer);
        struct op_call call = {node->op.bytes, node->parameters.bytes, node->weight.size > 0};
        if (!own->value && hyperparameter_shows_in(which, call.op))
            *own = (struct given){which->given_to(&call), node};
    }
    const char *entry = tells_parameters ? NULL : entry_of(run, which->key);
    int64_t count = entry ? MIN(MAX(run->model->about.layers, 1), MOST_LAYERS) : 0;
    for (int64_t layer = 0; layer < count; layer++)
        vector_push(&layers)->value = value_in_layer(entry, layer);
    return layers;
}

/* 0 stands for no window. */
static uint64_t narrower_window(const struct mismatch *mismatch)
{
    uint64_t a = strtoull(mismatch->a, NULL, 10);
    uint64_t b = strtoull(mismatch->b, NULL, 10);
    return a > 0 && b > 0 ? MIN(a, b) : MAX(a, b);
}

static void compare_one(const struct run *a, const struct run *b,
                        const struct hyperparameter *which, struct mismatches *found)
{
    given_by_layer in_a = values_of(a, which);
    given_by_layer in_b = values_of(b, which);
    bool is_compared = false;
    for (size_t layer = 0; layer < MIN(in_a.count, in_b.count); layer++) {
        struct given left = in_a.items[layer];
        struct given right = in_b.items[layer];
        is_compared |= left.value && right.value;
        if (!left.value || !right.value || are_same(left.value, right.value))
            continue;
        struct mismatch mismatch = {which, left.value, right.value,
                                    which->given_to ? (int64_t)layer : UNKNOWN,
                                    right.node ? right.node : left.node};
        mismatch.is_certain = which->given_to && (left.node || setting_of(a, which->key)) &&
                              (right.node || setting_of(b, which->key));
        if (strcmp(which->key, KEY_OF_WINDOW) == 0)
            mismatch.from_position = narrower_window(&mismatch);
        *vector_push(&found->all) = mismatch;
        break;
    }
    found->compared += is_compared;
}

struct mismatches find_mismatches(const struct run *a, const struct run *b)
{
    struct mismatches found = {0};
    for (const struct hyperparameter *which = hyperparameters; which->key; which++)
        compare_one(a, b, which, &found);
    return found;
}

bool mismatch_shows_in(const struct mismatch *mismatch, const struct graph_node *node)
{
    return (mismatch->layer < 0 || mismatch->layer == node->layer) &&
           hyperparameter_shows_in(mismatch->which, node->op.bytes);
}

/* Says so if this run's ops were given another value than its file has. */
static const char *override_words(const struct run *run, const char *key, const char *own,
                                  const char *other)
{
    const char *stated = stated_value(run, key);
    return stated && !are_same(stated, own) && are_same(stated, other)
               ? format(" %s's file has %s, so an option or the model's code replaces it.",
                        run->label, stated)
               : "";
}

const char *mismatch_words(const struct run *a, const struct run *b,
                           const struct mismatch *mismatch)
{
    const char *key = mismatch->which->key;
    bool may_be_overridden = mismatch->node && mismatch->layer == 0;
    return format("%s is %s in A and %s in B.%s%s", key, mismatch->a, mismatch->b,
                  may_be_overridden ? override_words(a, key, mismatch->a, mismatch->b) : "",
                  may_be_overridden ? override_words(b, key, mismatch->b, mismatch->a) : "");
}

void add_mismatch_evidence(struct finding *finding, const struct mismatch *mismatch)
{
    finding_fact(finding, "setting", string_value(mismatch->which->key));
    finding_fact(finding, "a_setting", string_value(mismatch->a));
    finding_fact(finding, "b_setting", string_value(mismatch->b));
}
