/* Splits each token's latency into parts, and compares the slowest tokens' parts with the mean of
 * the others'. */
#include "tool/analysis/requests/slow_tokens.h"

#include "tool/analysis/operations/node_totals.h"

enum {
    SLOWEST_KEPT = 5,
    MOST_KEPT = 100
};

/* The parts that are not nodes. Node n is part PART_NODES + n. */
enum {
    PART_BUILD,
    PART_SAMPLE,
    PART_WAIT,
    PART_BATCH,
    PART_PROMPT,
    PART_OUTSIDE,
    PART_NODES
};

static const char *const part_names[PART_NODES] = {
    "rebuilding the graph",     "sampling",
    "waiting for the backend",  "the batch, outside its operations",
    "another request's prompt", "the program, between its calls",
};

typedef VECTOR(uint64_t) parts;

struct step_parts {
    int64_t number;
    parts ns;
};

struct slow_token {
    struct token token;
    parts ns;
};

struct slow_tokens {
    const struct analysis *analysis;
    VECTOR(struct step_parts) by_context;
    parts token; /* of the one at hand */
    parts sum;
    uint64_t count;
    VECTOR(struct slow_token) slowest;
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
    *vector_at(parts_at(state, span->place), part) += span->duration;
}

static void copy_parts(parts *to, const parts *from)
{
    to->count = 0;
    vector_at(to, MAX(from->count, PART_NODES) - 1);
    for (size_t i = 0; i < from->count; i++)
        to->items[i] = from->items[i];
}

/* Makes the parts add up to the latency. */
static void balance(parts *ns, uint64_t latency)
{
    uint64_t inside = ns->items[PART_BUILD];
    for (size_t i = PART_NODES; i < ns->count; i++)
        inside += ns->items[i];
    ns->items[PART_BATCH] -= MIN(inside, ns->items[PART_BATCH]);
    uint64_t known = 0;
    vector_each (part, ns)
        known += *part;
    ns->items[PART_OUTSIDE] = latency - MIN(known, latency);
}

static struct slow_token *place_among_slowest(struct slow_tokens *slow, int64_t latency)
{
    if (slow->slowest.count < MIN(query_rows(slow->analysis->query, SLOWEST_KEPT), MOST_KEPT))
        return vector_push(&slow->slowest);
    struct slow_token *fastest = slow->slowest.items;
    vector_each (kept, &slow->slowest)
        fastest = kept->token.latency < fastest->token.latency ? kept : fastest;
    if (latency <= fastest->token.latency)
        return NULL;
    release((void *)fastest->token.text.bytes);
    return fastest;
}

static void on_token(void *state, const struct token *token)
{
    struct slow_tokens *slow = state;
    if (token->is_first || token->latency < 0 || !query_covers(slow->analysis->query, token->place))
        return;
    copy_parts(&slow->token, parts_at(slow, token->place));
    balance(&slow->token, (uint64_t)token->latency);
    for (size_t i = 0; i < slow->token.count; i++)
        *vector_at(&slow->sum, i) += slow->token.items[i];
    slow->count++;
    struct slow_token *kept = place_among_slowest(slow, token->latency);
    if (kept) {
        kept->token = *token;
        kept->token.text = text_copy(token->text);
        copy_parts(&kept->ns, &slow->token);
    }
}

struct slow_tokens *slow_tokens_begin(const struct analysis *analysis)
{
    struct slow_tokens *slow = NEW(struct slow_tokens);
    slow->analysis = analysis;
    trace_observe(analysis->trace, (struct observer){slow, .on_node = on_node, .on_stage = on_stage,
                                                     .on_token = on_token});
    return slow;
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

static struct cause largest_cause(const struct slow_tokens *slow, const parts *ns)
{
    struct map keys = {0};
    VECTOR(struct cause) causes = {0};
    for (size_t part = 0; part < slow->sum.count; part++) {
        uint64_t own = part < ns->count ? ns->items[part] : 0;
        double excess =
            (double)own - (double)(slow->sum.items[part] - own) / (double)(slow->count - 1);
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

struct slowest_token slow_tokens_slowest(const struct slow_tokens *slow)
{
    const struct slow_token *slowest = slow->slowest.items;
    vector_each (kept, &slow->slowest)
        slowest = kept->token.latency > slowest->token.latency ? kept : slowest;
    if (slow->count < 2)
        return (struct slowest_token){0};
    struct cause cause = largest_cause(slow, &slowest->ns);
    return (struct slowest_token){
        slowest->token, cause.excess >= 1 ? describe(slow->analysis->trace, &cause) : NULL};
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
        {"cause_ns", "over its mean", UNIT_NS},
        {0},
    };
    struct table *table =
        result_table(slow->analysis->result, "slowest_tokens", "slowest tokens", columns);
    vector_each (kept, &slow->slowest) {
        const struct token *token = &kept->token;
        struct cause cause = slow->count > 1 ? largest_cause(slow, &kept->ns) : (struct cause){0};
        bool has_cause = cause.excess >= 1;
        table_add(table, count_value(token->place.token), uint_value(token->request),
                  count_value(token->id), value_if(token->has_text, text_value(token->text)),
                  int_value(token->latency),
                  string_value(has_cause ? describe(slow->analysis->trace, &cause) : NULL),
                  value_if(has_cause, uint_value((uint64_t)cause.excess)));
    }
    table_sort(table, "latency_ns");
}
