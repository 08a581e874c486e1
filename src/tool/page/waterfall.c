/* The first requests, each with its tokens. */
#include "tool/analysis/requests/table.h"
#include "tool/page/page.h"

enum {
    MOST_REQUESTS = 200,
    MOST_TOKENS = 12000,
    LONGEST_PIECE = 32
};

struct waterfall {
    const struct analysis *analysis;
    struct map numbers; /* of the requests that are kept */
    struct table *requests;
    struct table *tokens;
};

static bool keeps(struct waterfall *waterfall, uint64_t request)
{
    if (waterfall->numbers.keys.count < MOST_REQUESTS)
        map_number_of(&waterfall->numbers, request);
    return map_holds_of(&waterfall->numbers, request);
}

static void on_token(void *state, const struct token *token)
{
    struct waterfall *waterfall = state;
    if (query_covers(waterfall->analysis->query, token->place) &&
        table_rows(waterfall->tokens) < MOST_TOKENS && keeps(waterfall, token->request))
        table_add(waterfall->tokens, uint_value(token->request), count_value(token->place.token),
                  uint_value(token->time),
                  token->has_text ? text_value(text_copy(text_prefix(token->text, LONGEST_PIECE)))
                                  : NO_VALUE);
}

static void on_request(void *state, const struct request *request)
{
    struct waterfall *waterfall = state;
    if (query_covers_request(waterfall->analysis->query, request) &&
        keeps(waterfall, request->number))
        request_row_add(waterfall->requests, waterfall->analysis->trace, request);
}

static void *begin(const struct analysis *analysis)
{
    static const struct table_column columns[] = {
        {"request"}, {"token"}, {"time_ns"}, {"text"}, {0}};
    struct waterfall *waterfall = NEW(struct waterfall);
    waterfall->analysis = analysis;
    waterfall->requests = result_figure(analysis->result, "waterfall", request_columns);
    waterfall->tokens = result_figure(analysis->result, "waterfall_tokens", columns);
    trace_observe(analysis->trace,
                  (struct observer){waterfall, .on_token = on_token, .on_request = on_request});
    return waterfall;
}

const struct view waterfall_figure = {.begin = begin};
