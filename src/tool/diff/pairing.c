/* Pairs the models and the requests of two runs. */
#include "tool/diff/pairing.h"

/* Pairing by prompt takes the square of this. */
enum {
    MOST_SEARCHED = 2000
};

/* With model 0, if there are rows that are no model's beside those of some. */
static models models_of(const struct run *run)
{
    models used = trace_models_used(run->trace);
    if (run->has_loose_rows && used.count > 1)
        *vector_push(&used) = trace_model(run->trace, 0);
    return used;
}

/* From the closest on. */
enum likeness {
    SAME_FILE,
    SAME_TYPE,
    SAME_NAME,
    SAME_ROLE,
    LIKENESS_LIMIT
};

static bool are_partners(const struct model *a, const struct model *b, enum likeness likeness)
{
    return (a->id == 0) == (b->id == 0) && role_of(a) == role_of(b) &&
           (likeness > SAME_NAME || text_equal(a->about.name, b->about.name)) &&
           (likeness > SAME_TYPE || text_equal(a->about.quantization, b->about.quantization)) &&
           (likeness > SAME_FILE || text_equal(a->about.path, b->about.path));
}

/* An encoder's fault shows in the model that it feeds too. A draft's shows nowhere else. */
static int turn_of(const struct model_pair *pair)
{
    const struct model *model = pair->a ? pair->a : pair->b;
    return role_of(model) == MODEL_DRAFT ? 2 : model->leads;
}

static int by_turn(const void *a, const void *b)
{
    const struct model_pair *left = a;
    const struct model_pair *right = b;
    int orders[] = {ORDER(turn_of(left), turn_of(right)), ORDER(!left->a, !right->a),
                    left->a && right->a ? ORDER(left->a->number, right->a->number) : 0};
    return first_order(orders, COUNT_OF(orders));
}

model_pairs pair_models(const struct run *a, const struct run *b)
{
    models in_a = models_of(a);
    models in_b = models_of(b);
    model_pairs pairs = {0};
    if (in_a.count <= 1 && in_b.count <= 1) {
        vector_push(&pairs);
        return pairs;
    }
    vector_each (model, &in_a)
        *vector_push(&pairs) = (struct model_pair){*model, NULL};
    for (enum likeness likeness = 0; likeness < LIKENESS_LIMIT; likeness++) {
        vector_each (pair, &pairs) {
            vector_each (model, &in_b) {
                if (!pair->b && *model && are_partners(pair->a, *model, likeness)) {
                    pair->b = *model;
                    *model = NULL;
                }
            }
        }
    }
    vector_each (model, &in_b) {
        if (*model)
            *vector_push(&pairs) = (struct model_pair){NULL, *model};
    }
    vector_sort(&pairs, by_turn);
    return pairs;
}

int64_t token_fed_at(const struct request_tokens *request, uint64_t position)
{
    return position < request->fed.count ? request->fed.items[position] : UNKNOWN;
}

int64_t encoded_difference(const struct request_tokens *a, const struct request_tokens *b)
{
    size_t shared = MIN(a->encoded.count, b->encoded.count);
    size_t at = 0;
    while (at < shared && a->encoded.items[at] == b->encoded.items[at])
        at++;
    return shared == 0 || at == MAX(a->encoded.count, b->encoded.count) ? UNKNOWN : (int64_t)at;
}

static struct match compare_tokens(const struct run *in_a, const struct run *in_b, size_t a,
                                   size_t b)
{
    const struct request_tokens *left = &in_a->requests->all.items[a];
    const struct request_tokens *right = &in_b->requests->all.items[b];
    if (encoded_difference(left, right) >= 0)
        return (struct match){a, b, 0, .prompts_differ = true};
    struct match match = {a, b, UINT64_MAX};
    uint64_t shared = MIN(left->fed.count, right->fed.count);
    for (uint64_t at = 0; at < shared && match.end == UINT64_MAX; at++) {
        int32_t ids[] = {left->fed.items[at], right->fed.items[at]};
        if (ids[0] != ids[1] && ids[0] != UNKNOWN && ids[1] != UNKNOWN)
            match.end = at;
    }
    const struct request_tokens *shorter = left->prompt_end < right->prompt_end ? left : right;
    const struct request_tokens *longer = shorter == left ? right : left;
    if (left->prompt_end != right->prompt_end)
        match.end = MIN(match.end, shorter->prompt_end);
    match.prompts_differ = match.end < (shorter->is_prompt_cut ? shorter : longer)->prompt_end;
    return match;
}

static bool may_pair(const struct request_tokens *left, const struct request_tokens *right,
                     const model_pairs *pairs)
{
    int64_t ranks[] = {left->process.rank, right->process.rank};
    if (!left->is_known || !right->is_known ||
        (ranks[0] != ranks[1] && ranks[0] >= 0 && ranks[1] >= 0))
        return false;
    vector_each (pair, pairs) {
        if (pair->a ? pair->b && pair->a->id == left->model && pair->b->id == right->model
                    : !pair->b)
            return true;
    }
    return false;
}

/* How long two requests with one prompt go on alike; with the same number of tokens, best of all.
 */
static uint64_t agreement(const struct request_tokens *left, const struct request_tokens *right)
{
    size_t same = 0;
    while (same < MIN(left->sampled.count, right->sampled.count) &&
           left->sampled.items[same].id == right->sampled.items[same].id)
        same++;
    bool is_whole = same == left->sampled.count && same == right->sampled.count &&
                    left->prompt_end == right->prompt_end;
    return is_whole ? UINT64_MAX : same;
}

struct pairing {
    const struct run *a;
    const struct run *b;
    model_pairs models;
    bool *a_is_taken;
    bool *b_is_taken;
    matches found;
};

enum demand {
    SAME_TOKENS,
    SAME_PROMPT,
    ANY_REQUEST
};

static void find_partner(struct pairing *pairing, size_t a, size_t first_free, enum demand demand)
{
    const struct request_tokens *left = &pairing->a->requests->all.items[a];
    size_t end = MIN(pairing->b->requests->all.count, first_free + MOST_SEARCHED);
    struct match best = {.b = SIZE_MAX};
    uint64_t most = 0;
    for (size_t b = first_free; b < end && most < UINT64_MAX; b++) {
        const struct request_tokens *right = &pairing->b->requests->all.items[b];
        if (pairing->b_is_taken[b] || !may_pair(left, right, &pairing->models))
            continue;
        uint64_t agreed = demand == ANY_REQUEST ? UINT64_MAX : agreement(left, right);
        if ((demand == SAME_TOKENS && agreed < UINT64_MAX) ||
            (best.b != SIZE_MAX && agreed <= most))
            continue;
        struct match match = compare_tokens(pairing->a, pairing->b, a, b);
        if (!match.prompts_differ || demand == ANY_REQUEST) {
            best = match;
            most = agreed;
        }
    }
    if (best.b == SIZE_MAX)
        return;
    *vector_push(&pairing->found) = best;
    pairing->a_is_taken[a] = pairing->b_is_taken[best.b] = true;
}

static int by_request(const void *a, const void *b)
{
    return ORDER(((const struct match *)a)->a, ((const struct match *)b)->a);
}

matches match_requests(const struct run *a, const struct run *b)
{
    size_t in_a = a->requests->all.count;
    size_t in_b = b->requests->all.count;
    struct pairing pairing = {a, b, pair_models(a, b), allocate(in_a, sizeof(bool)),
                              allocate(in_b, sizeof(bool))};
    for (enum demand demand = SAME_TOKENS; demand <= ANY_REQUEST; demand++) {
        size_t first_free = 0;
        for (size_t i = 0; i < in_a; i++) {
            while (first_free < in_b &&
                   (pairing.b_is_taken[first_free] || !b->requests->all.items[first_free].is_known))
                first_free++;
            if (!pairing.a_is_taken[i])
                find_partner(&pairing, i, first_free, demand);
        }
    }
    /* In an old trace, graphs outside any batch are numbered as one request's. */
    if (in_a + in_b == 0)
        *vector_push(&pairing.found) = (struct match){0, 0, UINT64_MAX};
    vector_sort(&pairing.found, by_request);
    return pairing.found;
}
