/* Compares the hyperparameters, and reports those that the tensors have not led to. */
#include <inttypes.h>

#include "tool/base/units.h"
#include "tool/diff/comparison.h"
#include "tool/tensors/origin.h"

const char HINT_FOR_MISMATCH[] =
    "Give both the same value. Compare the original's config.json with the GGUF's metadata, and "
    "look for an option that overrides it, such as --rope-freq-base or --override-kv.";

void compare_configurations(struct comparison *comparison)
{
    static const struct table_column columns[] = {{"name"}, {"layer"}, {"a"}, {"b"}, {0}};
    struct mismatches found = find_mismatches(comparison->a, comparison->b);
    comparison->mismatches = found;
    struct table *table = result_table(comparison->result, "hyperparameters", NULL, columns);
    vector_each (mismatch, &found.all)
        table_add(table, string_value(mismatch->which->key), count_value(mismatch->layer),
                  string_value(mismatch->a), string_value(mismatch->b));
    result_fact(comparison->result, "hyperparameters_compared", uint_value(found.compared));
    if (found.compared > 0)
        *vector_push(&comparison->compared) = show_plural(found.compared, "hyperparameter");
}

static bool has_position(const struct run *run, uint64_t least)
{
    vector_each (row, &run->rows->all) {
        if (!row->no_token && row->position >= least)
            return true;
    }
    return false;
}

/* Why it may do no harm, or NULL if it does. */
static const char *doubt_about(const struct comparison *comparison, const struct mismatch *mismatch)
{
    uint64_t from = mismatch->from_position;
    if (from > 0 && !(has_position(comparison->a, from) && has_position(comparison->b, from)))
        return format("The runs will part at position %" PRIu64 ", which was not compared.", from);
    if (comparison->verdict == VERDICT_IDENTICAL)
        return "It changed nothing that was compared.";
    if (comparison->options->tolerance > 0)
        return "Under --tolerance, only the values decide.";
    if (from == 0 && !mismatch->is_certain)
        return "No tensor was traced to it, and an option may override a file.";
    return NULL;
}

static void report_mismatch(struct comparison *comparison, const struct mismatch *mismatch)
{
    const char *doubt = doubt_about(comparison, mismatch);
    const char *words = format(
        "%s%s%s%s", mismatch->node ? format("At %s, ", node_words(mismatch->node)) : "The model's ",
        mismatch_words(comparison->a, comparison->b, mismatch), doubt ? " " : "",
        doubt ? doubt : "");
    struct finding *finding = doubt ? NULL : add_divergence(comparison, words, HINT_FOR_MISMATCH);
    if (finding)
        finding_fact(finding, "stage", string_value("configuration"));
    else
        finding = result_finding(comparison->result, doubt ? SEVERITY_WARNING : SEVERITY_ERROR,
                                 "config-differs", words, HINT_FOR_MISMATCH);
    if (mismatch->node)
        add_node_evidence(finding, mismatch->node, UNKNOWN);
    add_mismatch_evidence(finding, mismatch);
}

void report_other_mismatches(struct comparison *comparison)
{
    const struct mismatch *named = comparison->named_mismatch;
    vector_each (mismatch, &comparison->mismatches.all) {
        /* One option sets both the kind of RoPE's scaling and its factor: that is one cause. */
        bool goes_with_named = named && starts_with(named->which->key, KEYS_OF_ROPE_SCALING) &&
                               starts_with(mismatch->which->key, KEYS_OF_ROPE_SCALING);
        if (mismatch != named && !goes_with_named)
            report_mismatch(comparison, mismatch);
    }
}
