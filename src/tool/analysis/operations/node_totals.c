/* Adds up each graph node. */
#include "tool/analysis/operations/node_totals.h"

#include "tool/dialect/placement.h"

enum {
    MAX_OPEN_CALLS = 1 << 20
};

const char NO_OPS_HINT[] =
    "They come from ggml, PyTorch or ONNX Runtime without `--ops off`, or from an engine that "
    "marks its steps (docs/engines.md). `sonde doctor COMMAND` says what can be seen in a program.";

static void add_call(struct node_totals *totals, const struct track *track, enum phase phase,
                     const struct node_call *call)
{
    struct node_total *total = vector_at(&totals->by_node[phase], call->node);
    struct tally tally = tally_of(call->duration, call->flops, call->bytes);
    total->order = total->order ? total->order : ++totals->calls;
    tally_add(&total->tally, &tally);
    total->max_ns = MAX(total->max_ns, call->duration);
    const struct shape *shape = track_shape(track, call->node);
    if (shape && shape->version != total->shape_version) {
        total->shape_version = shape->version;
        total->bytes = shape->bytes;
        total->parameters = shape->parameters;
        total->weight_bytes = shape->weight_bytes;
        total->output.count = total->inputs.count = 0;
        append(&total->output, built(&shape->output));
        append(&total->inputs, built(&shape->inputs));
    }
}

static bool is_wanted(const struct node_totals *totals, struct place place, uint32_t node)
{
    return query_covers(totals->query, place) &&
           range_holds(totals->query->layers, totals->trace->nodes.items[node].layer);
}

static struct node_call call_of(const struct track *track, uint32_t node, uint64_t duration)
{
    const struct shape *shape = track_shape(track, node);
    return (struct node_call){node, shape ? shape->flops : UNKNOWN, shape ? shape->bytes : UNKNOWN,
                              duration};
}

static void on_queued(void *state, const struct track *track, uint32_t node)
{
    struct node_totals *totals = state;
    struct place place = track_place(track);
    if (!is_wanted(totals, place, node))
        return;
    struct node_call call = call_of(track, node, 0);
    add_call(totals, track, place.phase, &call);
    struct node_total *total = &totals->by_node[place.phase].items[node];
    const struct shape *shape = track_shape(track, node);
    total->is_queued = true;
    total->tally.may_move_less |=
        shape && shape->dimensions[2] > 1 &&
        op_role_count(totals->trace->nodes.items[node].op, OP_EXPERTS) > 0;
}

static void on_execution(void *state, const struct execution *execution)
{
    struct node_totals *totals = state;
    const struct launch *launch = &execution->launch;
    /* CUDA computes some nodes with a plain copy. */
    bool is_work = execution->kind == EVENT_KERNEL_EXECUTION || launch->is_queued;
    if (!launch->node || !is_work || !is_wanted(totals, launch->place, launch->node))
        return;
    struct tally *tally = &vector_at(&totals->by_node[launch->place.phase], launch->node)->tally;
    tally->has_untimed_kernels |= execution->duration < 0;
    if (execution->duration < 0)
        return;
    uint64_t ns = execution->own_ns;
    tally->kernels++;
    tally->device_ns += ns;
    if (launch->is_queued) {
        totals->has_device_time = true;
        tally->ns += ns;
        tally->flops_ns += tally->flops_unknown ? 0 : ns;
        tally->bytes_ns += tally->bytes_unknown ? 0 : ns;
    }
}

static void on_node(void *state, const struct track *track, const struct span *span)
{
    struct node_totals *totals = state;
    if (!span->finished || !is_wanted(totals, span->place, span->subject))
        return;
    struct node_call call = call_of(track, span->subject, span->duration);
    struct open_batch *batch =
        track_pass(track) ? vector_at(&totals->open_batches, track->serial) : NULL;
    call.depth = (uint32_t)track->passes.count;
    if (batch && batch->calls.count < MAX_OPEN_CALLS)
        *vector_push(&batch->calls) = call;
    else
        add_call(totals, track, span->place.phase, &call);
}

static void on_stage(void *state, const struct track *track, const struct span *span)
{
    struct node_totals *totals = state;
    if (span->kind != SPAN_BATCH)
        return;
    struct open_batch *batch = vector_at(&totals->open_batches, track->serial);
    size_t first = batch->calls.count;
    while (first > 0 && batch->calls.items[first - 1].depth == track->passes.count)
        first--;
    for (size_t i = first; i < batch->calls.count; i++)
        add_call(totals, track, phase_of_work(span), &batch->calls.items[i]);
    batch->calls.count = first;
    if (track->passes.count == 1) {
        release(batch->calls.items);
        *batch = (struct open_batch){0};
    }
}

struct node_totals *node_totals_begin(const struct analysis *analysis)
{
    struct node_totals *totals = NEW(struct node_totals);
    totals->trace = analysis->trace;
    totals->query = analysis->query;
    trace_observe(analysis->trace,
                  (struct observer){totals, .on_stage = on_stage, .on_node = on_node,
                                    .on_queued = on_queued, .on_execution = on_execution});
    return totals;
}

struct tally tally_of(uint64_t ns, int64_t flops, int64_t bytes)
{
    return (struct tally){1,
                          ns,
                          (uint64_t)MAX(flops, 0),
                          (uint64_t)MAX(bytes, 0),
                          flops < 0 ? 0 : ns,
                          bytes < 0 ? 0 : ns,
                          .flops_unknown = flops < 0,
                          .bytes_unknown = bytes < 0};
}

void tally_costs(const struct tally *tally, struct layer_costs *costs)
{
    costs->flops = tally_flop_rate(tally).type ? (int64_t)tally->flops : UNKNOWN;
    costs->bytes = tally_byte_rate(tally).type ? (int64_t)tally->bytes : UNKNOWN;
}

void tally_add(struct tally *sum, const struct tally *part)
{
    sum->count += part->count;
    sum->ns += part->ns;
    sum->flops += part->flops;
    sum->bytes += part->bytes;
    sum->flops_ns += part->flops_ns;
    sum->bytes_ns += part->bytes_ns;
    sum->device_ns += part->device_ns;
    sum->kernels += part->kernels;
    sum->has_untimed_kernels |= part->has_untimed_kernels;
    sum->may_move_less |= part->may_move_less;
    sum->flops_unknown |= part->flops_unknown;
    sum->bytes_unknown |= part->bytes_unknown;
}

uint32_t op_group_of(struct map *groups, const struct graph_node *node, bool by_backend)
{
    char *key = format("%s\n%s\n%s", node->op.bytes, node->role.bytes,
                       by_backend ? node->backend.bytes : "");
    uint32_t group = map_number(groups, text_of(key));
    release(key);
    return group;
}

struct value tally_share(const struct analysis *analysis, const struct tally *tally,
                         enum phase phase)
{
    return ratio_value((double)tally->ns,
                       (double)MAX(phase_ns(&analysis->overview->phases[phase]), tally->ns));
}

struct value tally_per_token(const struct analysis *analysis, const struct tally *tally,
                             enum phase phase)
{
    uint64_t tokens = phase_timed_tokens(&analysis->overview->phases[phase]);
    return tokens ? uint_value(tally->ns / tokens) : NO_VALUE;
}

struct value tally_device_time(const struct tally *tally)
{
    return value_if(tally->kernels > 0, uint_value(tally->device_ns));
}

struct value tally_flops(const struct tally *tally)
{
    return value_if(!tally->flops_unknown, uint_value(tally->flops));
}

struct value tally_bytes(const struct tally *tally)
{
    return value_if(!tally->bytes_unknown, uint_value(tally->bytes));
}

/* A flight recorder has lost the shapes of its oldest nodes. The rest will do, if they are most. */
static struct value rate_of(const struct tally *tally, uint64_t amount, uint64_t known_ns)
{
    return value_if(known_ns >= tally->ns / 2, ratio_value((double)amount * 1e9, (double)known_ns));
}

struct value tally_flop_rate(const struct tally *tally)
{
    return rate_of(tally, tally->flops, tally->flops_ns);
}

struct value tally_byte_rate(const struct tally *tally)
{
    return rate_of(tally, tally->bytes, tally->bytes_ns);
}

static struct value over_kernels(const struct tally *tally, struct value rate)
{
    if (tally->kernels == 0 && !tally->has_untimed_kernels)
        return rate;
    return value_if(rate.type != VALUE_NULL && !tally->has_untimed_kernels,
                    ratio_value(rate.real * (double)tally->ns, (double)tally->device_ns));
}

struct value tally_own_flop_rate(const struct tally *tally)
{
    return over_kernels(tally, tally_flop_rate(tally));
}

struct value tally_own_byte_rate(const struct tally *tally)
{
    return over_kernels(tally, tally_byte_rate(tally));
}
