/* Finds the first NaN or Inf. Rows come from several threads in turns, so each says when it was. */
#include "tool/tensors/origin.h"

#include <inttypes.h>

#include "tool/base/map.h"
#include "tool/base/units.h"
#include "tool/dialect/tensor_names.h"
#include "tool/tensors/input_checks.h"
#include "tool/tensors/whose.h"

/* Healthy models have a few huge activations: SmolLM2-135M's reach 47% of the limit. */
static const double NEAR_F16_LIMIT = 0.75;

struct sighting {
    bool is_set;
    uint32_t node;
    struct values_event row; /* its numbers alone */
    uint64_t nans;
    uint64_t infs;
    double magnitude;
    uint64_t time;
    struct whose whose;
};

struct logits_seen {
    int64_t request;
    uint64_t last_pass;
    bool are_bad;
};

struct origins {
    const struct trace *trace;
    struct input_checks *checks;
    uint64_t rows;
    uint64_t bad_rows;
    struct sighting first;
    struct sighting first_nan;
    struct sighting first_near_limit;
    struct sighting first_past_limit;
    struct sighting largest;
    struct map spoiled; /* the processes and models with a bad row */
    struct map requests;
    VECTOR(struct logits_seen) logits; /* by the numbers of `requests` */
};

/* Workers may record the rows of one pass out of turn, so there the node's place counts. */
static bool is_earlier(const struct sighting *own, const struct sighting *than)
{
    bool shares_pass =
        own->whose.process.number == than->whose.process.number && own->row.pass == than->row.pass;
    int orders[] = {shares_pass ? 0 : ORDER(own->time, than->time),
                    ORDER(own->row.pass, than->row.pass), ORDER(own->row.order, than->row.order),
                    ORDER(own->row.position, than->row.position)};
    return !than->is_set || first_order(orders, COUNT_OF(orders)) < 0;
}

static void on_values(void *state, const struct track *track, const struct event *event)
{
    struct origins *origins = state;
    if (event->kind != EVENT_VALUES)
        return;
    const struct values_event *row = &event->fields->values;
    struct sighting here = {
        true,         event->subject,
        *row,         nans_in(row),
        infs_in(row), magnitude_of(row),
        track->now,   {event->place.model, track->process->id, event->request_number}};
    bool is_bad = here.nans + here.infs > 0;
    origins->rows++;
    origins->bad_rows += is_bad;
    uint64_t owner[] = {track->process->id.number, event->place.model};
    if (is_bad)
        map_number_of(&origins->spoiled, owner);
    if (is_bad && is_earlier(&here, &origins->first))
        origins->first = here;
    if (here.nans > 0 && is_earlier(&here, &origins->first_nan))
        origins->first_nan = here;
    /* A mask that is not -Inf is as low as the type goes. */
    if (!(row->flags & VALUES_MAY_MASK) && here.magnitude > NEAR_F16_LIMIT * F16_LIMIT) {
        origins->first_near_limit =
            is_earlier(&here, &origins->first_near_limit) ? here : origins->first_near_limit;
        if (here.magnitude > F16_LIMIT && is_earlier(&here, &origins->first_past_limit))
            origins->first_past_limit = here;
        origins->largest = here.magnitude > origins->largest.magnitude ? here : origins->largest;
    }
    if (is_logits(origins->trace->nodes.items[event->subject].name.bytes) &&
        role_of(trace_model(origins->trace, event->place.model)) != MODEL_DRAFT) {
        struct logits_seen *seen =
            vector_at(&origins->logits, map_number_of(&origins->requests, event->request_number));
        *seen = (struct logits_seen){event->request_number, MAX(seen->last_pass, row->pass),
                                     seen->are_bad || is_bad};
    }
}

struct origins *origins_begin(struct trace *trace)
{
    struct origins *origins = NEW(struct origins);
    origins->trace = trace;
    origins->checks = input_checks_begin(trace);
    trace_observe(trace, (struct observer){origins, .on_values = on_values});
    return origins;
}

const char *node_words(const struct graph_node *node)
{
    return node->layer < 0 ? format("%s (%s)", node->name.bytes, node->op.bytes)
                           : format("%s (%s, layer %" PRId64 ")", node->name.bytes, node->op.bytes,
                                    node->layer);
}

const char *position_words(int64_t position)
{
    return position < 0 ? "" : format(" at position %" PRId64, position);
}

void add_node_evidence(struct finding *finding, const struct graph_node *node, int64_t position)
{
    finding_fact(finding, "tensor", text_value(node->name));
    finding_fact(finding, "op", text_value(node->op));
    finding_fact(finding, "layer", count_value(node->layer));
    finding_fact(finding, "position", count_value(position));
}

static bool is_spoiled(const struct weight_event *weight)
{
    return weight && (weight->nan_count > 0 || weight->inf_count > 0);
}

static const char *spoilage_of(const struct weight_event *weight)
{
    return format("%s (%s) holds %s", weight->name.bytes, weight->storage.bytes,
                  weight->nan_count > 0
                      ? show_plural((uint64_t)weight->nan_count, "NaN")
                      : show_plural((uint64_t)weight->inf_count, "infinite value"));
}

static const char BAD_WEIGHT_HINT[] =
    "The model's file is damaged, or was converted badly. Check its checksum, or convert it again.";

/* NULL if the trace ends before any that the first bad value could reach, as a snapshot does. */
static const struct logits_seen *logits_after(const struct origins *origins)
{
    if (origins->first.row.flags & VALUES_NO_TOKEN)
        return NULL; /* nothing says whose logits it reaches */
    vector_each (seen, &origins->logits) {
        if (seen->request == origins->first.whose.request &&
            seen->last_pass >= origins->first.row.pass)
            return seen;
    }
    return NULL;
}

static const char *aftermath_of(const struct origins *origins)
{
    const struct graph_node *nodes = origins->trace->nodes.items;
    string_builder words = {0};
    if (origins->first.nans == 0 && origins->first_nan.is_set)
        append_format(&words, " It turns into NaN in %s.",
                      node_words(&nodes[origins->first_nan.node]));
    const struct logits_seen *logits = logits_after(origins);
    if (logits && !logits->are_bad)
        append(&words, text_of(" It vanishes later: the logits are finite, but they are wrong."));
    if (origins->spoiled.keys.count > 1)
        append_format(&words,
                      " Later, values are not finite in %zu more of the models and processes; "
                      "--model and --process choose one.",
                      origins->spoiled.keys.count - 1);
    return built(&words).bytes;
}

struct cause {
    const char *words;
    const char *hint;
};

/* Where the trace does not say what the node read, it may have read any tensor before it. */
static struct input_check inputs_of_first(const struct origins *origins)
{
    const struct trace *trace = origins->trace;
    const struct sighting *first = &origins->first;
    const struct sighting *large = &origins->first_past_limit;
    if (trace->overwritten + trace->dropped + trace->pauses > 0)
        return (struct input_check){.reads_unseen = true};
    struct input_check check =
        check_inputs(origins->checks, first->whose.process.number, &first->row);
    if (check.is_known)
        return check;
    check.reads_unseen = !(first->row.flags & VALUES_FOLLOW_ALL);
    if (large->is_set && large->whose.model == first->whose.model && is_earlier(large, first))
        check.past_f16 = &trace->nodes.items[large->node];
    return check;
}

static const char *names_of(const struct input_check *check)
{
    string_builder names = {0};
    vector_each (input, &check->inputs)
        append_format(&names, "%s%s", names.count ? ", " : "", (*input)->name.bytes);
    return built(&names).bytes;
}

static struct cause cause_of(const struct origins *origins, const struct weight_event *weight,
                             const struct input_check *inputs)
{
    static const char RECORD_MORE[] =
        "To find the very operation, record this input with --tensors and no filter. An engine of "
        "your own shows the operations inside a step with sonde_op_values().";
    const struct graph_node *node = &origins->trace->nodes.items[origins->first.node];
    if (is_spoiled(weight))
        return (struct cause){format("Its weight %s.", spoilage_of(weight)), BAD_WEIGHT_HINT};
    if (is_graph_input(node->op.bytes))
        return (struct cause){
            "The program gave it to the graph like that.",
            "Check the image, sound or embedding, and the code that prepares it."};
    if (inputs->unrecorded)
        return (struct cause){
            format("Its input %s was not recorded in full, so it may have begun there.",
                   node_words(inputs->unrecorded)),
            RECORD_MORE};
    if (inputs->reads_unseen && !inputs->is_known)
        return (struct cause){
            "Not every node before it was recorded, so it may have begun in one of those.",
            RECORD_MORE};
    if (inputs->past_f16)
        return (struct cause){
            format("The tensors before it were finite, but %s does not fit f16.",
                   node_words(inputs->past_f16)),
            "Such a value becomes Inf in an f16 cache, or on its way into a product with f16 "
            "weights. Try an f32 or bf16 cache and weights."};
    if (inputs->reads_unseen)
        return (struct cause){"It also reads values that no recorded node of its pass made.",
                              "Check those first: a state, or a cache that another graph fills."};
    if (node->weight.size > 0 && !weight)
        return (struct cause){
            format("Its inputs were finite, but its weight %s was not checked.",
                   node->weight.bytes),
            "Look for NaN and Inf in that weight. If it has none, the operation itself made it."};
    return (struct cause){
        "Its inputs were finite.",
        origins->first.nans > 0
            ? "The operation itself made it. Check it on this backend for a division by zero or an "
              "f16 intermediate, and compare with another by `sonde diff`."
            : "The operation overflowed. Check whether this backend sums in f16, and compare with "
              "another by `sonde diff`."};
}

static void report_origin(const struct origins *origins, struct result *result)
{
    const struct sighting *first = &origins->first;
    const struct graph_node *node = &origins->trace->nodes.items[first->node];
    const struct weight_event *weight =
        trace_weight(origins->trace, trace_model(origins->trace, first->whose.model), node->weight);
    bool is_nan = first->nans > 0;
    int64_t position = position_of(&first->row);
    struct input_check inputs = inputs_of_first(origins);
    bool knows_inputs = !inputs.reads_unseen && !inputs.unrecorded && !inputs.past_f16 &&
                        !is_graph_input(node->op.bytes);
    struct cause cause = cause_of(origins, weight, &inputs);
    struct finding *finding = result_finding(
        result, SEVERITY_ERROR, is_nan ? "nan" : "inf",
        format("The first %s is in %s%s%s%s%s: %s of %s.%s %s%s", is_nan ? "NaN" : "Inf",
               node_words(node), position < 0 ? "" : ",", position_words(position),
               node->backend.size ? ", on " : "", node->backend.bytes,
               show_count(is_nan ? first->nans : first->infs),
               show_plural(first->row.count, "value"), whose_words(origins->trace, first->whose),
               cause.words, aftermath_of(origins)),
        cause.hint);
    add_node_evidence(finding, node, position);
    finding_fact(finding, "weight", value_if(is_spoiled(weight), text_value(node->weight)));
    add_whose(finding, origins->trace, first->whose);
    finding_fact(finding, "backend", label_value(node->backend));
    finding_fact(finding, "inputs_finite", value_if(knows_inputs, bool_value(true)));
    finding_fact(finding, "inputs", value_if(inputs.is_known, string_value(names_of(&inputs))));
    const struct logits_seen *logits = logits_after(origins);
    finding_fact(finding, "vanishes", value_if(logits, bool_value(logits && !logits->are_bad)));
    finding_fact(finding, "rows", uint_value(origins->bad_rows));
}

/* One that this run's values did not show, as a row of the embedding that no token chose. */
static void report_weights(const struct origins *origins, struct result *result)
{
    const struct trace *trace = origins->trace;
    const struct weight_event *blamed =
        trace_weight(trace, trace_model(trace, origins->first.whose.model),
                     trace->nodes.items[origins->first.node].weight);
    const struct weight_event *first = NULL;
    uint64_t count = 0;
    vector_each (weight, &origins->trace->weights) {
        if (is_spoiled(weight) && weight != blamed &&
            !(weight->model && trace_model(trace, (uint16_t)weight->model)->is_left_out) &&
            count++ == 0)
            first = weight;
    }
    if (!first)
        return;
    struct finding *finding = result_finding(
        result, SEVERITY_ERROR, "bad-weight",
        format("The weight %s%s.", spoilage_of(first),
               count > 1 ? format(", and %s more are not finite", show_count(count - 1)) : ""),
        BAD_WEIGHT_HINT);
    finding_fact(finding, "weight", text_value(first->name));
    finding_fact(finding, "model", string_value(trace_model(trace, (uint16_t)first->model)->label));
}

static void report_range(const struct origins *origins, struct result *result)
{
    const struct sighting *first = &origins->first_near_limit;
    const struct sighting *largest = &origins->largest;
    const struct graph_node *nodes = origins->trace->nodes.items;
    const char *later = largest->magnitude > first->magnitude
                            ? format(" The largest is %s, in %s.", show_real(largest->magnitude),
                                     node_words(&nodes[largest->node]))
                            : "";
    struct finding *finding = result_finding(
        result, SEVERITY_WARNING, "f16-range",
        format("%s reaches %s%s, which is %s f16's limit of 65504.%s",
               node_words(&nodes[first->node]), show_real(first->magnitude),
               position_words(position_of(&first->row)),
               first->magnitude > F16_LIMIT ? "past" : "near", later),
        "That does no harm in f32 or bf16, but overflows where a backend or a cache holds it in "
        "f16. `sonde report --view tensors` shows the range by layer.");
    add_node_evidence(finding, &nodes[first->node], position_of(&first->row));
    add_whose(finding, origins->trace, first->whose);
    finding_fact(finding, "magnitude", real_value(largest->magnitude));
}

bool origins_finish(const struct origins *origins, struct result *result)
{
    result_fact(result, "tensor_rows", uint_value(origins->rows));
    if (origins->first.is_set)
        report_origin(origins, result);
    report_weights(origins, result);
    /* What follows an Inf is of any size. */
    if (origins->first_near_limit.is_set && is_earlier(&origins->first_near_limit, &origins->first))
        report_range(origins, result);
    return origins->first.is_set;
}
