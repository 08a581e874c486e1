/* Compares the tensors, and the experts that routers chose. */
#include <inttypes.h>
#include <math.h>

#include "tool/base/units.h"
#include "tool/dialect/tensor_names.h"
#include "tool/diff/comparison.h"
#include "tool/tensors/origin.h"

const char *error_words(double error)
{
    return isinf(error) ? "infinite" : format("%.2g", error);
}

static const char *experts_words(const struct routing *routing, size_t chosen)
{
    string_builder words = {0};
    for (size_t i = 0; i < MIN(chosen, routing->count); i++)
        append_format(&words, "%s%" PRId64, i ? ", " : "", routing->experts[i]);
    return built(&words).bytes;
}

/* Whether the scores, rank for rank, have moved enough to change places. They have been compared as
 * tensors already, so this only catches a ranking that does not follow from them. */
static bool is_near_tie(const struct flip *flip, double *margin)
{
    static const double NEAR = 0.002;
    const struct routing *a = flip->a->routing;
    size_t last = MIN(flip->chosen, a->count) - 1;
    *margin = last + 1 < a->count ? a->scores[last] - a->scores[last + 1] : NAN;
    double moved = 0;
    for (size_t i = 0; i < a->count; i++) {
        for (size_t j = 0; j < flip->b->routing->count; j++) {
            if (a->experts[i] == flip->b->routing->experts[j])
                moved = fmax(moved, fabs((double)a->scores[i] - flip->b->routing->scores[j]));
        }
    }
    return isnan(*margin) || *margin <= 2 * moved || *margin <= NEAR * fabsf(a->scores[0]);
}

static void report_flip(struct comparison *comparison, const struct flip *flip)
{
    const struct graph_node *node = node_of_row(comparison->b, flip->b);
    double margin = 0;
    bool is_near = is_near_tie(flip, &margin);
    const char *words = format(
        "At position %" PRIu32 ", layer %" PRId64
        ", A chose the experts %s, and B %s. A's scores on either side "
        "of the cut are %s apart.%s",
        flip->a->position, node->layer, experts_words(flip->a->routing, flip->chosen),
        experts_words(flip->b->routing, flip->chosen), error_words(margin),
        flip->count > 1 ? format(" %s more choices differ.", show_count(flip->count - 1)) : "");
    struct finding *finding =
        is_near
            ? result_finding(
                  comparison->result, SEVERITY_NOTE, "expert-flip", words,
                  "Noise tipped a near tie, which is no fault. The rest of that layer is not "
                  "judged at that position, and later layers are allowed the error that it leaves.")
            : add_divergence(
                  comparison, words,
                  "The scores agree but the ranking does not: suspect this backend's sort.");
    if (finding) {
        add_node_evidence(finding, node, flip->a->position);
        finding_fact(finding, "margin", real_value(margin));
    }
}

static void explain_absence(struct comparison *comparison)
{
    bool in_a = comparison->a->rows->all.count > 0;
    bool in_b = comparison->b->rows->all.count > 0;
    if (in_a && in_b && !comparison->has_divergence)
        result_finding(
            comparison->result, SEVERITY_WARNING, "no-shared-tensors",
            "Both traces hold tensors, but past the embedding none with a sketch under the same "
            "name and position.",
            "Use --tensors with the same filters on both sides. --map pairs names that differ.");
    else if (!in_a || !in_b)
        result_finding(comparison->result, SEVERITY_NOTE, "no-tensors",
                       format("%s no tensors, so a fault inside the model may go unseen.",
                              in_a   ? "B holds"
                              : in_b ? "A holds"
                                     : "The traces hold"),
                       "Record both runs with `sonde record --tensors -- COMMAND`.");
}

static bool has_layers(const struct run *run)
{
    vector_each (row, &run->rows->all) {
        if (node_of_row(run, row)->layer >= 0)
            return true;
    }
    return false;
}

/* Equal embeddings say nothing of the layers that both traces hold. Rows without sketches do pair,
 * though they cannot be measured. */
static bool pair_nowhere(const struct comparison *comparison, const struct errors *errors)
{
    if (errors->unmeasured > 0 || comparison->a->rows->all.count == 0 ||
        comparison->b->rows->all.count == 0)
        return false;
    vector_each (tensor, &errors->tensors) {
        if (tensor->a->layer >= 0 || is_logits(tensor->a->name.bytes))
            return false;
    }
    return errors->tensors.count == 0 || (has_layers(comparison->a) && has_layers(comparison->b));
}

/* Without token ids, only the embedding shows where the tokens part. */
static void find_parting_by_embedding(struct comparison *comparison)
{
    static const double ANOTHER_TOKEN = 0.5;
    vector_each (match, &comparison->matches) {
        if (match->a >= comparison->a->requests->all.count ||
            (comparison->a->requests->all.items[match->a].has_ids &&
             comparison->b->requests->all.items[match->b].has_ids))
            return;
    }
    const struct errors *errors =
        errors_between(comparison->a, comparison->b, &comparison->matches);
    const struct shared_tensor *first = first_with_tokens(errors);
    for (size_t i = 0; first && i < first->count; i++) {
        const struct pair *pair = &first->pairs[i];
        vector_each (match, &comparison->matches) {
            if (match->a == pair->a->request && pair->error > ANOTHER_TOKEN &&
                pair->a->position >= comparison->a->requests->all.items[match->a].prompt_end)
                match->end = MIN(match->end, pair->a->position);
        }
    }
}

void compare_tensors(struct comparison *comparison, const struct run *baseline)
{
    struct result *result = comparison->result;
    find_parting_by_embedding(comparison);
    const struct errors *errors =
        errors_between(comparison->a, comparison->b, &comparison->matches);
    uint64_t judged = 0; /* not those after a flip of experts */
    vector_each (tensor, &errors->tensors)
        judged += tensor->counted;
    result_fact(result, "tensors_compared", uint_value(errors->tensors.count));
    result_fact(result, "rows_compared", uint_value(judged));
    result_fact(result, "rows_exact", uint_value(errors->exact));
    result_fact(result, "share_compared",
                ratio_value((double)judged, (double)errors->rows_in_reach));
    /* Without sketches, as under --watch, the rows that agree say nothing of those that do not. */
    bool is_blind = errors->sketched == 0 && errors->unmeasured > 0;
    if (is_blind)
        worsen(comparison, VERDICT_NOISE);
    comparison->tensors_pair_nowhere = pair_nowhere(comparison, errors);
    if (errors->tensors.count == 0 || ((is_blind || comparison->tensors_pair_nowhere) &&
                                       !find_jump(comparison->a, comparison->b, errors,
                                                  (struct yardstick){.ignores_weights = true})
                                            .tensor)) {
        explain_absence(comparison);
        return;
    }
    comparison->has_evidence = comparison->has_tensors = true;
    *vector_push(&comparison->compared) = format(
        "%s%s (%s of A's)", show_plural(errors->tensors.count, "tensor"),
        errors->positions ? format(" at %s", show_plural(errors->positions, "position")) : "",
        show_share((double)judged / (double)errors->rows_in_reach));
    if (!errors->are_identical)
        worsen(comparison, VERDICT_NOISE);

    struct yardstick yardstick = {comparison->options->tolerance, NULL,
                                  comparison->options->ignores_weights, &comparison->mismatches};
    matches with_baseline = baseline ? match_requests(comparison->a, baseline) : (matches){0};
    yardstick.baseline = baseline ? errors_between(comparison->a, baseline, &with_baseline) : NULL;
    if (baseline && yardstick.baseline->tensors.count == 0)
        fail("the baseline %s shares no tensors with %s; record it with --tensors and the same "
             "prompt",
             baseline->trace->path, comparison->a->trace->path);
    struct jump jump = find_jump(comparison->a, comparison->b, errors, yardstick);
    result_fact(result, "share_of_allowed_noise",
                value_if(!jump.tensor, real_value(jump.closeness)));
    result_fact(result, "nearest_to_allowed",
                jump.closest && !jump.tensor ? text_value(jump.closest->b->name) : NO_VALUE);
    if (jump.tensor)
        report_jump(comparison, errors, &jump);
    else if (errors->flip.a)
        report_flip(comparison, &errors->flip);
    add_error_tables(comparison, errors, jump.tensor);
}
