/* The tokens view: each request and token, and the slowest of them. */
#include "tool/analysis/requests/slow_tokens.h"
#include "tool/base/units.h"

/* Rows are kept in memory, so a long trace lists its first ones. The facts cover all. */
enum {
    TOKENS_LISTED = 50000,
    REQUESTS_LISTED = 10000,
    TOKENS_SHOWN = 16,
    REQUESTS_SHOWN = 8
};

/* The tokens are those that the filters leave. */
struct listed_request {
    struct request whole; /* its numbers alone */
    uint64_t sampled;
    struct value ttft;
    uint64_t intervals;
    uint64_t interval_ns;
};

struct tokens {
    const struct query *query;
    struct table *table;
    uint64_t unlisted;
    uint64_t unlisted_requests;
    struct map request_keys;
    VECTOR(struct listed_request) requests;
    struct slow_tokens *slow;
};

static void add_to_request(struct tokens *tokens, const struct token *token)
{
    struct listed_request *request =
        vector_at(&tokens->requests, map_number_of(&tokens->request_keys, token->request));
    request->sampled += token->is_sampled;
    if (token->is_first) {
        request->ttft =
            value_if(token->latency >= 0, uint_value((uint64_t)token->latency + token->waited));
    } else if (token->latency >= 0) {
        request->intervals++;
        request->interval_ns += (uint64_t)token->latency;
    }
}

static const char *hexadecimal(struct text text)
{
    string_builder digits = {0};
    for (size_t i = 0; i < text.size; i++)
        append_format(&digits, "%02x", (unsigned char)text.bytes[i]);
    return built(&digits).bytes;
}

static void on_token(void *state, const struct token *token)
{
    struct tokens *tokens = state;
    if (!query_covers(tokens->query, token->place))
        return;
    bool has_room = tokens->requests.count < REQUESTS_LISTED ||
                    map_holds_of(&tokens->request_keys, token->request);
    if (has_room)
        add_to_request(tokens, token);
    if (!has_room || table_rows(tokens->table) == TOKENS_LISTED) {
        tokens->unlisted++;
        return;
    }
    table_add(tokens->table, count_value(token->place.token), uint_value(token->request),
              int_value(token->sequence),
              string_value(phase_name(token->place.phase == PHASE_PREFILL && !token->is_first
                                          ? PHASE_DECODE
                                          : token->place.phase)),
              count_value(token->id),
              token->has_text ? text_value(text_copy(token->text)) : NO_VALUE,
              count_value(token->latency),
              string_value(token->has_text ? hexadecimal(token->text) : NULL),
              count_value(token->position));
}

static void on_request(void *state, const struct request *request)
{
    struct tokens *tokens = state;
    if (!map_holds_of(&tokens->request_keys, request->number)) {
        if (!query_covers_request(tokens->query, request))
            return;
        if (tokens->requests.count == REQUESTS_LISTED) {
            tokens->unlisted_requests++;
            return;
        }
    }
    struct listed_request *listed =
        vector_at(&tokens->requests, map_number_of(&tokens->request_keys, request->number));
    listed->whole = *request;
    if (request->arrives_late && listed->ttft.type)
        listed->ttft = count_value(request_split(request).first_token);
}

static void *begin(const struct analysis *analysis)
{
    static const struct table_column columns[] = {
        {"token", "token"},
        {"request", "request", UNIT_PLAIN, true},
        {"sequence"},
        {"phase", "phase", UNIT_PLAIN, true},
        {"id", "id"},
        {"text", "text", UNIT_QUOTED},
        {"latency_ns", "latency", UNIT_NS_BAR},
        {"text_hex"}, /* JSON cannot hold half a character */
        {"position"},
        {0},
    };
    struct tokens *tokens = NEW(struct tokens);
    tokens->query = analysis->query;
    tokens->table = result_table(analysis->result, "tokens", "tokens", columns);
    tokens->table->rows_shown =
        query_rows(analysis->query, analysis->query->tokens.is_set ? 0 : TOKENS_SHOWN);
    tokens->slow = slow_tokens_begin(analysis, false);
    trace_observe(analysis->trace,
                  (struct observer){tokens, .on_token = on_token, .on_request = on_request});
    return tokens;
}

static void add_requests(const struct analysis *analysis, const struct tokens *tokens)
{
    static const struct table_column columns[] = {
        {"request", "request"},
        {"sequence", "sequence"},
        {"prompt_tokens", "prompt", UNIT_COUNT},
        {"generated_tokens", "generated", UNIT_COUNT},
        {"ttft_ns", "first token", UNIT_NS},
        {"mean_latency_ns", "then, each", UNIT_NS},
        {"cached_tokens", "cached", UNIT_TALLY, true},
        {"ending", "ending", UNIT_LABEL},
        {"rank", "rank", UNIT_LABEL, true},
        {"pid"},
        {"model"},
        {0},
    };
    struct table *table = result_table(analysis->result, "requests",
                                       tokens->requests.count > 1 ? "requests" : NULL, columns);
    table->rows_shown = query_rows(analysis->query, REQUESTS_SHOWN);
    vector_each (request, &tokens->requests) {
        const struct request *whole = &request->whole;
        const struct model *model = trace_model(analysis->trace, whole->place.model);
        table_add(
            table, uint_value(whole->number), int_value(whole->sequence),
            value_if(request_prompt_tokens(whole) > 0, uint_value(request_prompt_tokens(whole))),
            value_if(request->sampled > 0, uint_value(request->sampled)), request->ttft,
            request->intervals ? uint_value(request->interval_ns / request->intervals) : NO_VALUE,
            value_if(whole->has_prompt && !whole->shares_prompt, uint_value(whole->cached_tokens)),
            value_if(whole->ending, string_value(ending_name(whole->ending))),
            count_value(whole->process.rank),
            value_if(whole->process.pid, uint_value(whole->process.pid)),
            string_value(model->label));
    }
}

static const char *percentile(struct distribution *latency, unsigned percent)
{
    return show_duration((double)distribution_percentile(latency, percent));
}

static void finish(const struct analysis *analysis, void *state)
{
    struct tokens *tokens = state;
    struct distribution *latency = &analysis->overview->latency;
    if (latency->count > 0)
        result_headline(
            analysis->result, format("from token to token: p50 %s", percentile(latency, 50)),
            format("p90 %s", percentile(latency, 90)), format("p99 %s", percentile(latency, 99)),
            format("max %s", show_duration((double)latency->max)));
    slow_tokens_table(tokens->slow);
    add_requests(analysis, tokens);
    if (tokens->unlisted + tokens->unlisted_requests > 0)
        result_finding(
            analysis->result, SEVERITY_NOTE, "rows-left-out",
            format("The lists of tokens and requests leave out the last %s and %s.",
                   show_plural(tokens->unlisted, "token"),
                   show_plural(tokens->unlisted_requests, "request")),
            "The percentiles and the slowest tokens cover all. Choose a range with --tokens.");
    if (tokens->requests.count == 0)
        explain_empty(analysis, "tokens",
                      "They come from a program that generates text with llama.cpp, or that "
                      "reports its tokens (docs/engines.md).");
}

const struct view tokens_view = {
    "tokens", "each token's time, and why the slowest ones were slow", false, begin, finish, true};
