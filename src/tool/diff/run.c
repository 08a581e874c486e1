/* Reads the sides of a comparison, and pairs their requests. */
#include "tool/diff/run.h"

#include "tool/analysis/report/views.h"

/* Pairing by prompt takes the square of this. */
enum {
    MOST_SEARCHED = 2000
};

/* Each process numbers its requests, also while nothing records. A report numbers those it sees. */
static void renumber_requests(struct rows *rows, struct requests *requests)
{
    vector_each (row, &rows->all) {
        struct text key = rows->own_keys.keys.items[row->request];
        if (map_holds(&requests->own_keys, key))
            row->request = requests->by_own_key.items[map_number(&requests->own_keys, key)];
        else
            row->request = (uint32_t)requests->all.count;
    }
}

struct run *run_read(const char *label, const char *path, struct keys *keys)
{
    struct run *run = NEW(struct run);
    run->label = label;
    run->keys = keys;
    struct analysis *analysis = analysis_begin(path, NEW(struct query));
    run->trace = analysis->trace;
    run->totals = node_totals_begin(analysis);
    run->requests = requests_begin(analysis->trace);
    run->rows = rows_begin(analysis->trace, false);
    analysis_read(analysis);
    run->analysis = *analysis;
    renumber_requests(run->rows, run->requests);
    keys_assign(keys, run->rows);
    return run;
}

int64_t token_fed_at(const struct request_tokens *request, uint64_t position)
{
    uint64_t index = position - request->first_position;
    return index < request->fed.count ? request->fed.items[index] : UNKNOWN;
}

static struct match compare_tokens(const struct requests *in_a, const struct requests *in_b,
                                   size_t a, size_t b)
{
    const struct request_tokens *left = &in_a->all.items[a];
    const struct request_tokens *right = &in_b->all.items[b];
    struct match match = {a, b, UINT64_MAX};
    uint64_t end =
        MIN(left->first_position + left->fed.count, right->first_position + right->fed.count);
    for (uint64_t at = MAX(left->first_position, right->first_position);
         at < end && match.end == UINT64_MAX; at++) {
        if (token_fed_at(left, at) != token_fed_at(right, at))
            match.end = at;
    }
    if (left->prompt_end != right->prompt_end)
        match.end = MIN(match.end, MIN(left->prompt_end, right->prompt_end));
    match.prompts_differ = match.end < MAX(left->prompt_end, right->prompt_end);
    return match;
}

matches match_requests(const struct run *a, const struct run *b)
{
    matches found = {0};
    size_t in_a = a->requests->all.count;
    size_t in_b = b->requests->all.count;
    bool *a_is_taken = allocate(in_a, sizeof(bool));
    bool *b_is_taken = allocate(in_b, sizeof(bool));
    for (int any_will_do = 0; any_will_do <= 1; any_will_do++) {
        size_t first_free = 0;
        for (size_t i = 0; i < in_a; i++) {
            while (first_free < in_b && b_is_taken[first_free])
                first_free++;
            for (size_t j = first_free; j < MIN(in_b, first_free + MOST_SEARCHED) && !a_is_taken[i];
                 j++) {
                struct match match = compare_tokens(a->requests, b->requests, i, j);
                if (b_is_taken[j] || (match.prompts_differ && !any_will_do))
                    continue;
                *vector_push(&found) = match;
                a_is_taken[i] = b_is_taken[j] = true;
            }
        }
    }
    /* Graphs outside any batch, as in whisper.cpp, are numbered as one request's. */
    if (in_a + in_b == 0)
        *vector_push(&found) = (struct match){0, 0, UINT64_MAX};
    return found;
}
