/* Names the operation where the error jumps, and those before it that were not compared. */
#include <inttypes.h>
#include <math.h>

#include "tool/base/units.h"
#include "tool/dialect/tensor_names.h"
#include "tool/diff/comparison.h"
#include "tool/diff/inherited.h"
#include "tool/tensors/origin.h"

enum {
    STRETCH_LISTED = 6 /* a longer one goes by its ends */
};

/* One operation, in both runs. */
struct sides {
    const struct graph_node *a;
    const struct graph_node *b;
};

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

/* The first operation of the stretch that has other parameters or another weight in B. A product's
 * only parameter is its precision, which is no fault. */
static struct sides find_suspect(const struct comparison *comparison, const struct jump *jump)
{
    vector_each (a, &jump->in_a.nodes) {
        vector_each (b, &jump->in_b.nodes) {
            if (!text_equal((*a)->name, (*b)->name) || !text_equal((*a)->op, (*b)->op))
                continue;
            if ((parameters_differ(*a, *b) && !is_product((*a)->op.bytes)) ||
                (!comparison->options->ignores_weights &&
                 weight_differs(comparison->a, comparison->b, (*a)->weight)))
                return (struct sides){*a, *b};
        }
    }
    return (struct sides){0};
}

static void add_stretch_rows(struct table *table, const struct run *run,
                             const struct stretch *stretch)
{
    vector_each (node, &stretch->nodes)
        table_add(table, string_value(run->label), text_value((*node)->name),
                  text_value((*node)->op), count_value((*node)->layer),
                  label_value((*node)->weight));
}

static const char *stretch_words(const struct stretch *stretch)
{
    const struct graph_node *const *nodes = stretch->nodes.items;
    size_t count = stretch->nodes.count;
    if (count > STRETCH_LISTED) {
        size_t first = 0;
        while (first + 1 < count && nodes[first]->layer < 0 && nodes[first]->weight.size == 0)
            first++; /* past the masks */
        return format("%s, from %s to %s", show_plural(count, "operation"),
                      node_words(nodes[first]), node_words(nodes[count - 1]));
    }
    string_builder words = {0};
    for (size_t i = 0; i < count; i++)
        append_format(&words, "%s%s (%s)", i ? ", " : "", nodes[i]->name.bytes, nodes[i]->op.bytes);
    return words.items;
}

/* Adds the evidence, and returns a sentence or nothing. */
static const char *tell_stretch(struct comparison *comparison, const struct errors *errors,
                                const struct jump *jump, struct finding *finding)
{
    static const struct table_column columns[] = {{"trace"}, {"tensor"}, {"op"},
                                                  {"layer"}, {"weight"}, {0}};
    struct table *table = result_table(comparison->result, "not_compared", NULL, columns);
    add_stretch_rows(table, comparison->a, &jump->in_a);
    add_stretch_rows(table, comparison->b, &jump->in_b);
    const struct stretch *longer =
        jump->in_a.nodes.count > jump->in_b.nodes.count ? &jump->in_a : &jump->in_b;
    bool is_known = jump->in_a.is_known || jump->in_b.is_known;
    finding_fact(finding, "not_compared", value_if(is_known, uint_value(longer->nodes.count)));
    if (longer->nodes.count > 0)
        return format(" The fault may also lie in what leads to it and was not compared: %s.",
                      stretch_words(longer));
    if (is_known || jump->tensor == errors->tensors.items)
        return "";
    return format(" The fault may also lie in an operation between it and %s, which is the tensor "
                  "compared before it.",
                  node_words(jump->tensor[-1].b));
}

/* Adds the evidence, and returns a sentence or nothing. */
static const char *tell_trend(const struct errors *errors, const struct jump *jump,
                              struct finding *finding)
{
    static const double GROWN = 1.5;
    struct bands bands = bands_of(errors, jump->tensor, &(tensor_list){0});
    bool is_known = bands.early.count > 0 && bands.late.count > 0 && isfinite(jump->after);
    bool grows = is_known && bands.late.error > GROWN * bands.early.error;
    finding_fact(finding, "grows_with_position", value_if(is_known, bool_value(grows)));
    return !grows ? ""
                  : format(" It grows with position, from %s at %" PRIu32 "-%" PRIu32
                           " to %s at %" PRIu32 "-%" PRIu32 ".",
                           error_words(bands.early.error), bands.early.first, bands.early.last,
                           error_words(bands.late.error), bands.late.first, bands.late.last);
}

static const char *jump_words(const struct jump *jump, const struct graph_node *shown)
{
    if (jump->is_within_noise)
        return format("The error is %s at %s, which on this prompt could pass for noise.",
                      error_words(jump->after), node_words(shown));
    int64_t position = row_position(jump->at->a);
    const char *size = jump->gain > 0       ? format(" B's values are %.3g times A's.", jump->gain)
                       : isinf(jump->after) ? format(" Only %s's values are finite.",
                                                     jump->at->a->is_finite ? "A" : "B")
                                            : "";
    return format("The error jumps from %s to %s at %s%s.%s", error_words(jump->before),
                  error_words(jump->after), node_words(shown),
                  position < 0 ? "" : format(", from position %" PRId64 " on", position), size);
}

/* What the finding says after the jump. */
static const char *cause_words(const struct comparison *comparison, const struct jump *jump,
                               struct sides sides, const struct graph_node *named, bool is_shown)
{
    const char *follows =
        is_shown ? ""
                 : format(" It follows from %s, whose values were not compared", node_words(named));
    if (jump->mismatch)
        return format("%s%s The model's %s", follows, is_shown ? "" : ".",
                      mismatch_words(comparison->a, comparison->b, jump->mismatch));
    const char *why = parameters_differ(sides.a, sides.b) ? ", but whose parameters differ."
                                                          : ", but whose weight differs.";
    return format("%s%s A has %s. B has %s.", follows, is_shown ? "" : why,
                  side_words(sides.a, sides.b), side_words(sides.b, sides.a));
}

void report_jump(struct comparison *comparison, const struct errors *errors,
                 const struct jump *jump)
{
    struct sides shown = {node_of_row(comparison->a, jump->at->a),
                          node_of_row(comparison->b, jump->at->b)};
    struct sides suspect = find_suspect(comparison, jump);
    struct sides sides = suspect.a ? suspect : shown;
    const struct graph_node *shows_in = finer_of(shown.a, shown.b);
    const struct graph_node *named =
        jump->mismatch ? jump->given_mismatch : finer_of(sides.a, sides.b);
    bool is_shown =
        jump->mismatch ? named == jump->tensor->a || named == jump->tensor->b : !suspect.a;
    struct finding *finding =
        add_divergence(comparison, jump_words(jump, shows_in),
                       jump->mismatch ? HINT_FOR_MISMATCH : hint_for_op(named->op.bytes));
    if (!finding)
        return;
    comparison->named_mismatch = jump->mismatch;
    finding_fact(finding, "stage",
                 string_value(jump->is_within_noise ? "configuration" : "tensors"));
    add_node_evidence(finding, named, jump->is_within_noise ? UNKNOWN : row_position(jump->at->a));
    finding_fact(finding, "weight", label_value(named->weight));
    finding_fact(finding, "shows_in", text_value(shows_in->name));
    finding_fact(finding, "error_before", real_value(jump->before));
    finding_fact(finding, "error_after", real_value(jump->after));
    finding_fact(finding, "gain", real_value(exp(jump->tensor->gain)));
    add_sides(finding, sides.a, sides.b);
    if (jump->mismatch)
        add_mismatch_evidence(finding, jump->mismatch);
    const struct pair *worst = jump->tensor->worst;
    bool is_exact = worst->a->values && worst->b->values;
    finding_fact(finding, "is_exact", bool_value(is_exact));
    const char *trend = tell_trend(errors, jump, finding);
    const char *stretch = tell_stretch(comparison, errors, jump, finding);
    finding->message = format("%s%s%s%s%s", finding->message, trend,
                              cause_words(comparison, jump, sides, named, is_shown),
                              is_exact ? worst_element(worst, finding) : "",
                              suspect.a || jump->mismatch ? "" : stretch);
    add_request_evidence(comparison, finding, jump->at->a->request);
}
