/* Splits each token's latency into parts, and compares the slowest tokens' parts and waits with
 * those of the others. */
#include "tool/analysis/requests/slow_tokens.h"

#include "tool/analysis/operations/node_totals.h"
#include "tool/analysis/stacks/profile.h"
#include "tool/dialect/backends.h"

enum {
    SLOWEST_KEPT = 5,
    MOST_KEPT = 100
};

/* A shorter wait at barriers is the imbalance of an operation. */
static const double LEAST_BARRIER_NS = 50e6;

/* The parts that are not nodes. Node n is part PART_NODES + n. */
enum {
    PART_BUILD,
    PART_SAMPLE,
    PART_WAIT,
    PART_BATCH,
    PART_PROMPT,
    PART_DRAFT,
    PART_OUTSIDE,
    PART_UNTIMED, /* under --keep: a whole batch, but for rebuilding its graph */
    PART_NODES
};

static const char *const part_names[PART_NODES] = {
    "rebuilding the graph",           "sampling",
    "waiting for the backend",        "the batch, outside its operations",
    "another request's prompt",       "drafting",
    "the program, between its calls", "the model, whose operations were not timed then",
};

typedef VECTOR(uint64_t) parts;

struct step_parts {
    int64_t number;
    bool is_untimed;
    parts ns;
};

struct slow_token {
    struct token token;
    parts ns;
    struct waits waits;
    bool is_untimed;
};

struct parts_sum {
    parts ns;
    uint64_t count;
};

struct slow_tokens {
    const struct analysis *analysis;
    VECTOR(struct step_parts) by_context;
    bool leaves_out_stalls;
    struct token_waits *waits;
    struct slow_token token; /* the one at hand */
    /* A token is compared with those that are known as well as it is. */
    struct parts_sum timed;
    struct parts_sum all; /* with each batch in one piece */
    /* Waits come in bursts, so that their mean would hide all but the longest. */
    struct distribution *usual_waits; /* by kind */
    struct distribution latencies;
    VECTOR(struct slow_token) slowest;
    struct slow_token slowest_by_wait[WAIT_LIMIT + 1]; /* the last did not mostly wait */
};

static parts *parts_at(struct slow_tokens *slow, struct place place)
{
    struct step_parts *step = vector_at(&slow->by_context, place.context);
    if (step->number != place.token)
        step->ns.count = 0;
    step->number = place.token;
    return &step->ns;
}

static void on_node(void *state, const struct track *track, const struct span *span)
{
    if (span->place.phase == PHASE_DECODE)
        *vector_at(parts_at(state, span->place), PART_NODES + span->subject) += span->duration;
}

static void on_stage(void *state, const struct track *track, const struct span *span)
{
    size_t part = span->kind == SPAN_BATCH      ? PART_BATCH
                  : span->stage == STAGE_BUILD  ? PART_BUILD
                  : span->stage == STAGE_SAMPLE ? PART_SAMPLE
                  : span->stage == STAGE_WAIT   ? PART_WAIT
                                                : PART_NODES;
    if (span->place.token == UNKNOWN || part == PART_NODES)
        return;
    if (span->place.phase == PHASE_PREFILL && part == PART_BUILD)
        return;
    if (span->place.phase == PHASE_PREFILL && part != PART_SAMPLE)
        part = PART_PROMPT;
    *vector_at(parts_at(state, span->place), part) += span_running(span);
}

static void on_batch(void *state, const struct track *track, const struct span *span)
{
    struct slow_tokens *slow = state;
    vector_at(&slow->by_context, span->place.context)->is_untimed = track_pass(track)->is_untimed;
}

static void copy_parts(parts *to, const parts *from)
{
    to->count = 0;
    vector_at(to, MAX(from->count, PART_NODES) - 1);
    for (size_t i = 0; i < from->count; i++)
        to->items[i] = from->items[i];
}

/* Makes the parts add up to the time in which the token's thread ran. */
static void balance(parts *ns, uint64_t whole)
{
    uint64_t inside = ns->items[PART_BUILD];
    for (size_t i = PART_NODES; i < ns->count; i++)
        inside += ns->items[i];
    ns->items[PART_BATCH] -= MIN(inside, ns->items[PART_BATCH]);
    uint64_t known = 0;
    vector_each (part, ns)
        known += *part;
    ns->items[PART_OUTSIDE] = whole - MIN(known, whole);
}

static void without_nodes(const parts *ns, uint64_t out[PART_NODES])
{
    memcpy(out, ns->items, PART_NODES * sizeof *out);
    out[PART_UNTIMED] = out[PART_BATCH];
    out[PART_BATCH] = 0;
    for (size_t i = PART_NODES; i < ns->count; i++)
        out[PART_UNTIMED] += ns->items[i];
}

static void add_parts(struct parts_sum *sum, const uint64_t *ns, size_t count)
{
    vector_at(&sum->ns, count - 1);
    for (size_t i = 0; i < count; i++)
        sum->ns.items[i] += ns[i];
    sum->count++;
}

static struct slow_token *place_among_slowest(struct slow_tokens *slow, int64_t latency)
{
    if (slow->slowest.count < MIN(query_rows(slow->analysis->query, SLOWEST_KEPT), MOST_KEPT))
        return vector_push(&slow->slowest);
    struct slow_token *fastest = slow->slowest.items;
    vector_each (kept, &slow->slowest)
        fastest = kept->token.latency < fastest->token.latency ? kept : fastest;
    return latency > fastest->token.latency ? fastest : NULL;
}

static void keep(struct slow_token *kept, const struct slow_token *token)
{
    release((void *)kept->token.text.bytes);
    kept->token = token->token;
    kept->token.text = text_copy(token->token.text);
    kept->waits = token->waits;
    kept->is_untimed = token->is_untimed;
    copy_parts(&kept->ns, &token->ns);
}

static void on_token(void *state, const struct token *token)
{
    struct slow_tokens *slow = state;
    if (token->is_first || token->came_with_last || token->was_preempted || token->latency < 0 ||
        !query_covers(slow->analysis->query, token->place))
        return;
    struct slow_token *now = &slow->token;
    uint64_t latency = (uint64_t)token->latency;
    now->token = *token;
    now->waits = token_waits_of(slow->waits, token);
    copy_parts(&now->ns, parts_at(slow, token->place));
    now->ns.items[PART_DRAFT] = token->draft_ns;
    now->ns.items[PART_PROMPT] = MAX(now->ns.items[PART_PROMPT], token->behind_prompts);
    balance(&now->ns, latency - MIN(now->waits.left_out, latency));
    now->is_untimed = slow->by_context.items[token->place.context].is_untimed;
    uint64_t coarse[PART_NODES];
    without_nodes(&now->ns, coarse);
    add_parts(&slow->all, coarse, PART_NODES);
    if (!now->is_untimed)
        add_parts(&slow->timed, now->ns.items, now->ns.count);
    unsigned main_wait = WAIT_LIMIT;
    for (unsigned kind = 0; kind < WAIT_LIMIT; kind++) {
        distribution_add(&slow->usual_waits[kind], now->waits.ns[kind]);
        main_wait = now->waits.ns[kind] > latency / 2 ? kind : main_wait;
    }
    distribution_add(&slow->latencies, latency);
    if (slow->leaves_out_stalls && (main_wait == WAIT_LIMIT || main_wait == OFF_CPU_QUEUED) &&
        now->ns.items[PART_PROMPT] > (latency - MIN(now->waits.left_out, latency)) / 2)
        return;
    struct slow_token *kept = place_among_slowest(slow, token->latency);
    if (kept)
        keep(kept, now);
    if (token->latency > slow->slowest_by_wait[main_wait].token.latency)
        keep(&slow->slowest_by_wait[main_wait], now);
}

struct slow_tokens *slow_tokens_begin(const struct analysis *analysis, bool leaves_out_stalls)
{
    struct slow_tokens *slow = NEW(struct slow_tokens);
    slow->analysis = analysis;
    slow->leaves_out_stalls = leaves_out_stalls;
    slow->usual_waits = allocate(WAIT_LIMIT, sizeof *slow->usual_waits);
    slow->waits = token_waits_begin(analysis->trace);
    trace_observe(analysis->trace, (struct observer){slow, .on_node = on_node, .on_stage = on_stage,
                                                     .on_batch = on_batch, .on_token = on_token});
    return slow;
}

struct distribution *slow_tokens_latencies(struct slow_tokens *slow)
{
    return &slow->latencies;
}

/* Parts of one kind, such as an op in all layers. */
struct cause {
    double excess;
    size_t worst_part;
    double worst_excess;
};

static const char *describe(const struct trace *trace, const struct cause *cause)
{
    if (cause->worst_part < PART_NODES)
        return part_names[cause->worst_part];
    const struct graph_node *node = &trace->nodes.items[cause->worst_part - PART_NODES];
    bool in_one_layer = node->layer >= 0 && cause->worst_excess > cause->excess / 2;
    return in_one_layer ? format("%s in layer %lld", op_label(node), (long long)node->layer)
                        : op_label(node);
}

static struct cause largest_cause(const struct slow_tokens *slow, const struct slow_token *token)
{
    uint64_t coarse[PART_NODES];
    without_nodes(&token->ns, coarse);
    bool has_nodes = !token->is_untimed && slow->timed.count > 1;
    const struct parts_sum *sum = has_nodes ? &slow->timed : &slow->all;
    const parts *ns = has_nodes ? &token->ns : &(parts){coarse, PART_NODES};
    struct map keys = {0};
    VECTOR(struct cause) causes = {0};
    for (size_t part = 0; part < sum->ns.count; part++) {
        uint64_t own = part < ns->count ? ns->items[part] : 0;
        double excess =
            (double)own - (double)(sum->ns.items[part] - own) / (double)(sum->count - 1);
        size_t kind =
            part < PART_NODES
                ? part
                : PART_NODES + op_group_of(&keys,
                                           &slow->analysis->trace->nodes.items[part - PART_NODES],
                                           false);
        struct cause *cause = vector_at(&causes, kind);
        cause->excess += excess;
        if (excess > cause->worst_excess) {
            cause->worst_excess = excess;
            cause->worst_part = part;
        }
    }
    struct cause largest = {0};
    vector_each (cause, &causes)
        largest = cause->excess > largest.excess ? *cause : largest;
    return largest;
}

/* A process may sleep through such a part by design. */
static bool waits_for_device(const struct trace *trace, size_t part, bool has_device)
{
    return part == PART_WAIT || part == PART_PROMPT || (part == PART_UNTIMED && has_device) ||
           (part >= PART_NODES && backend_is_device(trace->nodes.items[part - PART_NODES].backend));
}

/* A wait that was not left out of the parts is in them too, and most likely in the largest. So the
 * waits are the cause if they are more than what then remains of that. */
static struct slowest_token explain(const struct slow_tokens *slow, const struct slow_token *token)
{
    const struct trace *trace = slow->analysis->trace;
    if (slow->all.count < 2)
        return (struct slowest_token){token->token, .wait = WAIT_LIMIT};
    struct cause part = largest_cause(slow, token);
    bool may_sleep = token->waits.left_out == 0 &&
                     waits_for_device(trace, part.worst_part, slow->analysis->overview->has_device);
    double excess[WAIT_LIMIT] = {0};
    double off_cpu = 0;
    unsigned largest = 0;
    for (unsigned kind = 0; kind < WAIT_LIMIT; kind++) {
        /* Other threads may have been doing the operation's work. */
        if (kind == OFF_CPU_ASLEEP || (kind == OFF_CPU_BLOCKED && may_sleep))
            continue;
        double usual = (double)distribution_percentile(&slow->usual_waits[kind], 50);
        excess[kind] = MAX((double)token->waits.ns[kind] - usual, 0);
        off_cpu += kind < OFF_CPU_LIMIT ? excess[kind] : 0;
        largest = kind < OFF_CPU_LIMIT && excess[kind] > excess[largest] ? kind : largest;
    }
    double remains = part.excess - MAX(off_cpu - (double)token->waits.left_out, 0);
    unsigned wait = off_cpu >= MAX(remains, 1) ? largest
                    : excess[WAIT_AT_BARRIER] >= MAX(part.excess / 2, LEAST_BARRIER_NS)
                        ? WAIT_AT_BARRIER
                        : WAIT_LIMIT;
    if (wait == WAIT_LIMIT) {
        bool is_outside = part.excess >= 1 && part.worst_part == PART_OUTSIDE;
        const char *function = is_outside
                                   ? stack_profile_culprit(slow->analysis->stacks,
                                                           token->token.place.token, part.excess)
                                   : NULL;
        const char *cause = function           ? format("the program, in %s", function)
                            : part.excess >= 1 ? describe(trace, &part)
                                               : NULL;
        return (struct slowest_token){token->token, cause, (uint64_t)MIN(part.excess, 0x1p63), wait,
                                      is_outside};
    }
    /* Where the backend is not known, the place may tell what the process waited for. */
    bool tells_place = wait == OFF_CPU_BLOCKED && token->waits.left_out == 0 &&
                       part.excess >= excess[wait] / 2 &&
                       (part.worst_part < PART_NODES ||
                        trace->nodes.items[part.worst_part - PART_NODES].backend.size == 0);
    return (struct slowest_token){
        token->token,
        tells_place ? format("%s, during %s", wait_name(wait), describe(trace, &part))
                    : wait_name(wait),
        (uint64_t)MIN(excess[wait], 0x1p63), wait};
}

static int by_latency(const void *a, const void *b)
{
    return ORDER(((const struct slowest_token *)b)->token.latency,
                 ((const struct slowest_token *)a)->token.latency);
}

slowest_tokens slow_tokens_slowest(const struct slow_tokens *slow)
{
    slowest_tokens all = {0};
    vector_each (kept, &slow->slowest)
        *vector_push(&all) = explain(slow, kept);
    for (size_t i = 0; i < COUNT_OF(slow->slowest_by_wait); i++) {
        if (slow->slowest_by_wait[i].token.latency > 0)
            *vector_push(&all) = explain(slow, &slow->slowest_by_wait[i]);
    }
    vector_sort(&all, by_latency);
    return all;
}

void slow_tokens_table(struct slow_tokens *slow)
{
    static const struct table_column columns[] = {
        {"token", "token"},
        {"request", "request", UNIT_PLAIN, true},
        {"id"},
        {"text", "text", UNIT_QUOTED},
        {"latency_ns", "latency", UNIT_NS},
        {"cause", "slowed most by", UNIT_LABEL},
        {"cause_ns", "over the usual", UNIT_NS},
        {0},
    };
    struct table *table =
        result_table(slow->analysis->result, "slowest_tokens", "slowest tokens", columns);
    vector_each (kept, &slow->slowest) {
        const struct token *token = &kept->token;
        struct slowest_token why = explain(slow, kept);
        table_add(table, count_value(token->place.token), uint_value(token->request),
                  count_value(token->id), value_if(token->has_text, text_value(token->text)),
                  int_value(token->latency), string_value(why.cause),
                  value_if(why.cause, uint_value(why.cause_ns)));
    }
    table_sort(table, "latency_ns");
}
