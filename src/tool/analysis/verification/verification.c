/* Sums up the verifier's events. All wrong nodes of one op on one backend are one finding. */
#include "tool/analysis/verification/verification.h"

#include <inttypes.h>
#include <math.h>

#include "tool/base/units.h"

enum {
    MOST_CAUSES = 64,
    KERNELS_REMEMBERED = 64
};

struct launched_kernel {
    uint32_t name;
    uint32_t thread;
    uint64_t time;
};

struct wrong_kernel {
    struct wrong_op_event first;
    uint32_t node;
    struct place place;
    uint64_t count;
    struct map layers;

    /* When the first ran, and the device's kernels that were launched then. */
    uint32_t thread;
    uint64_t began;
    uint64_t ended;
    struct map kernels;
};

struct verification {
    const struct trace *trace;
    bool was_asked;
    struct verified_event totals;
    struct map causes;
    VECTOR(struct wrong_kernel) wrong;
    struct map unchecked; /* in words */
    struct launched_kernel launched[KERNELS_REMEMBERED];
    size_t launches;
};

static void offer_kernel(const struct trace *trace, struct wrong_kernel *wrong,
                         struct launched_kernel kernel)
{
    if (kernel.thread == wrong->thread && kernel.time >= wrong->began &&
        kernel.time <= wrong->ended && wrong->kernels.keys.count < KERNELS_REMEMBERED)
        map_number(&wrong->kernels, trace_name(trace, kernel.name));
}

/* A kernel's time may come before the verdict or after it. */
static void on_execution(void *state, const struct execution *execution)
{
    struct verification *verification = state;
    if (!verification->was_asked || execution->kind != EVENT_KERNEL_EXECUTION ||
        !execution->is_enqueued)
        return;
    struct launched_kernel kernel = {execution->name, execution->launch.thread,
                                     execution->launch.recorded};
    verification->launched[verification->launches++ % KERNELS_REMEMBERED] = kernel;
    vector_each (wrong, &verification->wrong)
        offer_kernel(verification->trace, wrong, kernel);
}

static void add_wrong(struct verification *verification, const struct track *track,
                      const struct event *event)
{
    const struct wrong_op_event *told = &event->fields->wrong_op;
    const struct graph_node *node = &verification->trace->nodes.items[event->subject];
    const char *end = memchr(told->op.bytes, '+', told->op.size);
    char *key = format("%s %.*s", node->backend.size ? node->backend.bytes : "",
                       (int)(end ? (size_t)(end - told->op.bytes) : told->op.size), told->op.bytes);
    bool has_room =
        verification->wrong.count < MOST_CAUSES || map_holds(&verification->causes, text_of(key));
    struct wrong_kernel *wrong =
        has_room ? vector_at(&verification->wrong, map_number(&verification->causes, text_of(key)))
                 : NULL;
    release(key);
    if (!wrong)
        return;
    if (wrong->count++ == 0) {
        uint64_t age = MIN(ticks_to_ns(told->age, event->tick_length), track->now);
        *wrong = (struct wrong_kernel){*told,
                                       event->subject,
                                       event->place,
                                       1,
                                       .thread = (uint32_t)track->serial,
                                       .began = track->now - age,
                                       .ended = track->now};
        keep_texts(EVENT_WRONG_OP, &wrong->first);
        for (size_t i = verification->launches - MIN(verification->launches, KERNELS_REMEMBERED);
             i < verification->launches; i++)
            offer_kernel(verification->trace, wrong,
                         verification->launched[i % KERNELS_REMEMBERED]);
    }
    if (node->layer != UNKNOWN)
        map_number_of(&wrong->layers, node->layer);
}

static void add_unchecked(struct verification *verification, const struct unchecked_event *told)
{
    char *words =
        told->op.size
            ? format("%.*s on %.*s, because %.*s", (int)told->op.size, told->op.bytes,
                     (int)told->backend.size, told->backend.bytes, (int)told->reason.size,
                     told->reason.bytes)
            : format("all that ran after %.*s", (int)told->reason.size, told->reason.bytes);
    if (verification->unchecked.keys.count < MOST_CAUSES)
        map_number(&verification->unchecked, text_of(words));
    release(words);
}

static void on_kind(void *state, const struct track *track, const struct event *event)
{
    struct verification *verification = state;
    const struct verified_event *told = &event->fields->verified;
    verification->was_asked = true;
    if (event->kind == EVENT_UNCHECKED)
        add_unchecked(verification, &event->fields->unchecked);
    if (event->place.is_left_out)
        return;
    if (event->kind == EVENT_WRONG_OP)
        add_wrong(verification, track, event);
    if (event->kind == EVENT_VERIFIED)
        verification->totals = (struct verified_event){
            verification->totals.nodes + told->nodes, verification->totals.checked + told->checked,
            verification->totals.values + told->values,
            fmax(verification->totals.share_of_allowed, told->share_of_allowed)};
}

/* The kernel that ended it may be the wrong one. */
static void on_stage(void *state, const struct track *track, const struct span *span)
{
    struct verification *verification = state;
    if (!span->finished && span->stage == STAGE_GRAPH && verification->was_asked &&
        !verification->trace->file.is_running)
        map_number(&verification->unchecked,
                   text_of("the rest of the graph in which the program ended"));
}

struct verification *verification_begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_VERIFIED, EVENT_WRONG_OP, EVENT_UNCHECKED, 0};
    struct verification *verification = NEW(struct verification);
    verification->trace = analysis->trace;
    trace_observe(analysis->trace,
                  (struct observer){verification, .on_stage = on_stage, .on_kind = on_kind,
                                    .kinds = kinds, .on_execution = on_execution});
    return verification;
}

/* NULL for none. */
static const char *joined(const struct map *map, const char *between)
{
    string_builder all = {0};
    vector_each (key, &map->keys)
        append_format(&all, "%s%s", all.count ? between : "", key->bytes);
    return all.items;
}

static const char *describe_wrong(const struct trace *trace, const struct wrong_kernel *wrong)
{
    const struct wrong_op_event *first = &wrong->first;
    const struct graph_node *node = &trace->nodes.items[wrong->node];
    const char *kernels = joined(&wrong->kernels, ", ");
    string_builder words = {0};
    append_format(&words, "%s on %s gives wrong values, first in %s", first->op.bytes,
                  node->backend.bytes, node->name.bytes);
    if (node->layer != UNKNOWN)
        append_format(&words, " of layer %" PRId64, node->layer);
    append_format(&words, ": %s", first->shapes.bytes);
    if (first->weight.size)
        append_format(&words, ", with %s in %s", first->weight.bytes, first->buffer.bytes);
    if (kernels)
        append_format(&words, ", by %s", kernels);
    append_format(&words,
                  ". %s In row %" PRIu64 ", column %" PRIu64 " is %.6g where %.6g ± %.2g is right.",
                  first->description.bytes, first->row, first->column, first->seen, first->expected,
                  first->allowed);
    if (isfinite(first->share_of_allowed))
        append_format(&words, " The error is %s times what rounding allows.",
                      show_real(first->share_of_allowed));
    if (wrong->count > 1)
        append_format(&words, " The op was wrong in %s%s.", show_plural(wrong->count, "check"),
                      wrong->layers.keys.count > 1
                          ? format(", in %s", show_plural(wrong->layers.keys.count, "layer"))
                          : "");
    return words.items;
}

/* It lies beside the trace. NULL if there is none. */
static const char *case_path(const struct trace *trace, struct text name)
{
    const char *slash = strrchr(trace->path, '/');
    int folder = slash ? (int)(slash + 1 - trace->path) : 0;
    return name.size ? format("%.*s%s", folder, trace->path, name.bytes) : NULL;
}

static void add_wrong_finding(const struct trace *trace, const struct wrong_kernel *wrong,
                              struct result *result)
{
    const struct wrong_op_event *first = &wrong->first;
    const struct graph_node *node = &trace->nodes.items[wrong->node];
    const char *path = case_path(trace, first->case_file);
    const char *hint =
        text_equal(first->pattern, text_of("weight"))
            ? "It was damaged as it was loaded, or later. Test the memory, and try with and "
              "without --no-mmap."
        : path
            ? format("`sonde replay %s` runs it without the model, and looks for a workaround; add "
                     "--ggml PROGRAM for a build that is not on the PATH. Before you attach that "
                     "file to a bug report, read there what it reveals of the prompt.",
                     shell_quoted(path[0] == '-' ? format("./%s", path) : path))
            : "Try another backend, build or driver. There is no case file: it could not be "
              "written, or --no-text forbids it.";
    struct finding *finding =
        result_finding(result, SEVERITY_ERROR, "wrong-op", describe_wrong(trace, wrong), hint);
    finding_fact(finding, "op", text_value(first->op));
    finding_fact(finding, "tensor", text_value(node->name));
    finding_fact(finding, "layer", count_value(node->layer));
    finding_fact(finding, "weight", label_value(first->weight));
    finding_fact(finding, "backend", label_value(node->backend));
    finding_fact(finding, "kernel", string_value(joined(&wrong->kernels, ", ")));
    finding_fact(finding, "model",
                 string_value(node->model ? trace_model(trace, node->model)->label : NULL));
    finding_fact(finding, "phase", string_value(phase_name(wrong->place.phase)));
    finding_fact(finding, "shapes", text_value(first->shapes));
    finding_fact(finding, "pattern", label_value(first->pattern));
    finding_fact(finding, "share_of_allowed_error", finite_value(first->share_of_allowed));
    finding_fact(finding, "row", uint_value(first->row));
    finding_fact(finding, "column", uint_value(first->column));
    finding_fact(finding, "seen", finite_value(first->seen));
    finding_fact(finding, "expected", finite_value(first->expected));
    finding_fact(finding, "allowed", finite_value(first->allowed));
    finding_fact(finding, "count", uint_value(wrong->count));
    finding_fact(finding, "case", string_value(path));
}

void verification_headline(const struct analysis *analysis, const char *remark)
{
    const struct verified_event *totals = &analysis->verification->totals;
    struct value verdict = result_get(analysis->result, "verified");
    if (verdict.type == VALUE_NULL)
        return;
    const char *share =
        totals->nodes ? show_share((double)totals->checked / (double)totals->nodes) : NULL;
    result_headline(analysis->result, format("verified: %s", verdict.text.bytes),
                    share ? format("%s of %s checked, in %s", share,
                                   show_plural(totals->nodes, "node"),
                                   show_plural(totals->values, "value"))
                          : NULL,
                    remark);
}

void verification_finish(const struct analysis *analysis)
{
    const struct verification *verification = analysis->verification;
    const struct verified_event *totals = &verification->totals;
    struct result *result = analysis->result;
    const char *unchecked = joined(&verification->unchecked, "; ");
    if (!verification->was_asked)
        return;
    const char *verdict = verification->wrong.count > 0       ? "wrong"
                          : unchecked || totals->checked == 0 ? "unchecked"
                                                              : "right";
    result_fact(result, "verified", string_value(verdict));
    result_fact(result, "share_verified",
                ratio_value((double)totals->checked, (double)totals->nodes));
    result_fact(result, "verified_nodes", uint_value(totals->checked));
    result_fact(result, "verified_values", uint_value(totals->values));
    result_fact(result, "share_of_allowed_error",
                value_if(totals->checked > 0, finite_value(totals->share_of_allowed)));
    verification_headline(analysis, "these times include the checks");
    vector_each (wrong, &verification->wrong)
        add_wrong_finding(analysis->trace, wrong, result);
    if (unchecked)
        result_finding(
            result, SEVERITY_WARNING, "unchecked-ops",
            format("These were not verified: %s.", unchecked),
            "`sonde diff` of two runs with --tensors, on two backends, covers every op.");
    else if (totals->checked == 0)
        result_finding(result, SEVERITY_WARNING, "unchecked-ops",
                       totals->nodes ? "No node could be verified, because none had finite inputs."
                                     : "Nothing was verified: no graph ran to its end in the "
                                       "scheduler of a shared ggml library.",
                       "`sonde doctor -- COMMAND` says what can be seen in a program, and "
                       "--tensors finds where a NaN begins.");
}
