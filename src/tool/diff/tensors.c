/* Compares the tensors, and names the operation where the error jumps. */
#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>

#include "tool/base/units.h"
#include "tool/diff/comparison.h"
#include "tool/tensors/origin.h"

/* By op; the first that matches holds. */
static const char *const hints[][2] = {
    {"ROPE", "Compare the base, the scaling and the rotated width, and whether pairs are "
             "neighbours or halves. An error "
             "that is 0 at position 0 and grows is a wrong frequency."},
    {"*NORM*", "Compare the epsilon and the weight, and whether 1 is added to the weight or the "
               "mean subtracted."},
    {"@(*ATT*|SOFT_MAX|CONT)", "Compare the scale, the mask and any sliding window or soft cap, "
                               "the grouping of heads, and the "
                               "cache's type. Between runtimes RoPE shows here too."},
    {"@(GET_ROWS|EMBED)",
     "Compare the embedding's weights and any scale on them, and the token ids."},
    {"@(*GLU*|*ELU*|SILU|MUL)",
     "Compare the activation function and its approximation, and which half is the gate."},
    {"@(MUL_MAT*|FFN|LM_HEAD)",
     "If the weights are the same, suspect this backend's kernel for this type and shape. If not, "
     "check the conversion for a transposed, permuted or scaled weight."},
    {"*", "Compare this operation's inputs and parameters, and try it on another backend."},
};

static const char *hint_for(const struct graph_node *node)
{
    size_t i = 0;
    while (fnmatch(hints[i][0], node->op.bytes, FNM_EXTMATCH) != 0)
        i++;
    return hints[i][1];
}

/* Those of `own` that `other` lacks, if the op is the same. */
static const char *other_parameters(const struct graph_node *own, const struct graph_node *other)
{
    string_builder words = {0};
    const char *theirs =
        format(" %s ", text_equal(own->op, other->op) ? other->parameters.bytes : "");
    for (const char *at = own->parameters.bytes; *at; at += strspn(at, " ")) {
        int size = (int)strcspn(at, " ");
        if (!strstr(theirs, format(" %.*s ", size, at)))
            append_format(&words, ", %.*s", size, at);
        at += size;
    }
    return built(&words).bytes;
}

static const char *side_words(const struct graph_node *own, const struct graph_node *other)
{
    string_builder words = {0};
    append(&words, own->op);
    if (own->backend.size > 0)
        append_format(&words, " on %s", own->backend.bytes);
    if (own->weight.size > 0)
        append_format(&words, " with %s (%s)", own->weight.bytes, own->weight_type.bytes);
    append(&words, text_of(other_parameters(own, other)));
    return words.items;
}

static const char *error_words(double error)
{
    return isinf(error) ? "infinite" : format("%.2g", error);
}

static const char *worst_element(const struct pair *pair, struct finding *finding)
{
    const float *a = pair->a->values;
    const float *b = pair->b->values;
    uint32_t worst = 0;
    for (uint32_t i = 0; i < pair->a->count; i++) {
        if (a[i] != b[i] && isfinite(a[worst] - b[worst]) &&
            !(fabsf(a[i] - b[i]) <= fabsf(a[worst] - b[worst])))
            worst = i;
    }
    uint64_t index = worst + (pair->a->no_token ? (uint64_t)pair->a->position * pair->a->count : 0);
    finding_fact(finding, "worst_position", count_value(row_position(pair->a)));
    finding_fact(finding, "worst_index", uint_value(index));
    finding_fact(finding, "a_value", real_value(a[worst]));
    finding_fact(finding, "b_value", real_value(b[worst]));
    return format(" The worst element is %" PRIu64 "%s: %.7g in A, and %.7g in B.", index,
                  position_words(row_position(pair->a)), a[worst], b[worst]);
}

static void add_sides(struct finding *finding, const struct graph_node *a,
                      const struct graph_node *b)
{
    finding_fact(finding, "a_op", text_value(a->op));
    finding_fact(finding, "b_op", text_value(b->op));
    finding_fact(finding, "a_parameters", label_value(a->parameters));
    finding_fact(finding, "b_parameters", label_value(b->parameters));
    finding_fact(finding, "a_weight_type", label_value(a->weight_type));
    finding_fact(finding, "b_weight_type", label_value(b->weight_type));
    finding_fact(finding, "a_backend", label_value(a->backend));
    finding_fact(finding, "b_backend", label_value(b->backend));
}

static void report_jump(struct comparison *comparison, struct jump jump)
{
    const struct graph_node *a = node_of_row(comparison->a, jump.at->a);
    const struct graph_node *b = node_of_row(comparison->b, jump.at->b);
    const struct graph_node *named =
        b->backend.size > 0 || a->backend.size == 0 ? b : a; /* the finer of the two */
    const char *size = jump.gain > 0       ? format(" B's values are %.3g times A's.", jump.gain)
                       : isinf(jump.after) ? format(" Only %s's values are finite.",
                                                    jump.at->a->is_finite ? "A" : "B")
                                           : "";
    int64_t position = row_position(jump.at->a);
    const char *onset = position < 0 ? "" : format(", from position %" PRId64 " on", position);
    struct finding *finding =
        add_divergence(comparison,
                       format("The error jumps from %s to %s at %s%s.%s A has %s. B has %s.",
                              error_words(jump.before), error_words(jump.after), node_words(named),
                              onset, size, side_words(a, b), side_words(b, a)),
                       hint_for(named));
    if (!finding)
        return;
    finding_fact(finding, "stage", string_value("tensors"));
    add_node_evidence(finding, named, position);
    finding_fact(finding, "weight", label_value(named->weight));
    finding_fact(finding, "error_before", real_value(jump.before));
    finding_fact(finding, "error_after", real_value(jump.after));
    finding_fact(finding, "gain", real_value(exp(jump.tensor->gain)));
    add_sides(finding, a, b);
    const struct pair *worst = jump.tensor->worst;
    finding_fact(finding, "is_exact", bool_value(worst->a->values && worst->b->values));
    if (worst->a->values && worst->b->values)
        finding->message = format("%s%s", finding->message, worst_element(worst, finding));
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
                  "Noise tipped a near tie, which is no fault. What follows from it is not judged.")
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
            "Both traces hold tensors, but none with a sketch under the same name and position.",
            "Use --tensors with the same filters on both sides. --map pairs names that differ.");
    else if (!in_a || !in_b)
        result_finding(comparison->result, SEVERITY_NOTE, "no-tensors",
                       format("%s no tensors, so a fault inside the model may go unseen.",
                              in_a   ? "B holds"
                              : in_b ? "A holds"
                                     : "The traces hold"),
                       "Record both runs with `sonde record --tensors -- COMMAND`.");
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
    const struct shared_tensor *first = errors->tensors.items;
    for (size_t i = 0; first && !first->pairs->a->no_token && i < first->count; i++) {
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
    if (errors->tensors.count == 0) {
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
                                  comparison->options->ignores_weights};
    matches with_baseline = baseline ? match_requests(comparison->a, baseline) : (matches){0};
    yardstick.baseline = baseline ? errors_between(comparison->a, baseline, &with_baseline) : NULL;
    if (baseline && yardstick.baseline->tensors.count == 0)
        fail("the baseline %s shares no tensors with %s; record it with --tensors and the same "
             "prompt",
             baseline->trace->path, comparison->a->trace->path);
    struct jump jump = find_jump(comparison->a, comparison->b, errors, yardstick);
    result_fact(result, "share_of_allowed_noise",
                value_if(!jump.tensor, real_value(jump.closeness)));
    if (jump.tensor)
        report_jump(comparison, jump);
    else if (errors->flip.a)
        report_flip(comparison, &errors->flip);
    add_error_tables(comparison, errors, jump.tensor);
}
