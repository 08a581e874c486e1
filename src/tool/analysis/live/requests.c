/* Keeps the last requests, and the end of each answer that is being written. */
#include "tool/analysis/live/requests.h"

#include <inttypes.h>

#include "core/utf8.h"
#include "tool/analysis/hangs/hangs.h"
#include "tool/analysis/requests/table.h"
#include "tool/base/units.h"
#include "tool/model/progress.h"

enum {
    RECENT_KEPT = 50,
    RECENT_SHOWN = 10,
    ANSWERS_KEPT = 256,
    ANSWER_SIZE = 64
};

/* A stream that has been silent for so long is worth a remark. */
static const uint64_t SILENT_NS = 2000000000;

struct answer {
    uint64_t request;
    size_t size;
    char end[ANSWER_SIZE];
};

struct live_requests {
    const struct trace *trace;
    const struct hangs *hangs;
    uint64_t ended;
    bool has_texts;
    struct request recent[RECENT_KEPT]; /* their numbers alone */
    struct answer answers[ANSWERS_KEPT];
};

static void on_token(void *state, const struct token *token)
{
    struct live_requests *requests = state;
    struct answer *answer = &requests->answers[token->request % ANSWERS_KEPT];
    if (!token->has_text || token->text.size == 0)
        return;
    struct text text = text_after(token->text, MAX(token->text.size, ANSWER_SIZE) - ANSWER_SIZE);
    size_t kept =
        answer->request == token->request ? MIN(answer->size, ANSWER_SIZE - text.size) : 0;
    while (kept > 0 && kept < answer->size && utf8_continues(answer->end[answer->size - kept]))
        kept--;
    memmove(answer->end, answer->end + answer->size - kept, kept);
    memcpy(answer->end + kept, text.bytes, text.size);
    answer->size = kept + text.size;
    answer->request = token->request;
    requests->has_texts = true;
}

static void on_request(void *state, const struct request *request)
{
    struct live_requests *requests = state;
    requests->recent[requests->ended++ % RECENT_KEPT] = *request;
}

struct live_requests *live_requests_begin(const struct analysis *analysis)
{
    struct trace *trace = analysis->trace;
    struct live_requests *requests = NEW(struct live_requests);
    requests->trace = trace;
    requests->hangs = analysis->hangs;
    trace_observe(trace,
                  (struct observer){requests, .on_token = on_token, .on_request = on_request});
    return requests;
}

static const struct table_column in_flight_columns[] = {
    {"request", "request", UNIT_LABEL},
    {"state", "state"},
    {"progress", "progress", UNIT_LABEL},
    {"age_ns", "age", UNIT_NS},
    {"model", "model"},
    {"queue_ns", "queue", UNIT_NS_PART, true},
    {"ttft_ns", "first token", UNIT_NS_PART, true},
    {"generated_tokens", "generated", UNIT_TALLY},
    {"tokens_per_s", "tokens/s", UNIT_LABEL},
    {"text", "latest text", UNIT_PATH},
    {"prompt_length"},
    {"prompt_done"},
    {"cached_tokens"},
    {"layer"},
    {"stalled_by"},
    {"silent_ns"},
    {"start_ns"},
    {"pid"},
    {0},
};

static const char *progress_words(const struct progress_of_request *progress, uint64_t silent_ns)
{
    const struct request *request = &progress->request;
    string_builder words = {0};
    bool has_length = progress->prompt_length >= 0;
    if (request->began_unread) {
        append_format(&words, "began earlier");
    } else if (progress->state < STATE_PREFILL && has_length) {
        append_format(&words, "prompt of %s", show_count((uint64_t)progress->prompt_length));
    } else if (progress->state >= STATE_PREFILL && request->generated_tokens == 0 &&
               request->decodes == 0) {
        append_format(&words, "%s of %s",
                      show_count(request->cached_tokens + request->prompt_tokens),
                      has_length ? show_count((uint64_t)progress->prompt_length) : "?");
    }
    if (progress->layer >= 0)
        append_format(&words, "%slayer %" PRId64, words.count ? ", " : "", progress->layer);
    if (progress->stalled_by >= 0)
        append_format(&words, "%sby request %" PRId64, words.count ? ", " : "",
                      progress->stalled_by);
    else if (progress->state == STATE_DECODING && silent_ns >= SILENT_NS)
        append_format(&words, "%sno token for %s", words.count ? ", " : "",
                      show_duration((double)silent_ns));
    return words.items;
}

static void add_in_flight(const struct live_requests *requests, struct table *table,
                          const struct progress_of_request *progress)
{
    static const char *const states[] = {
        [STATE_QUEUED] = "queued",   [STATE_LOADING] = "loading",
        [STATE_PREFILL] = "prefill", [STATE_DECODING] = "decoding",
        [STATE_STALLED] = "stalled", [STATE_PREEMPTED] = "preempted"};
    const struct trace *trace = requests->trace;
    const struct request *request = &progress->request;
    const struct answer *answer = &requests->answers[request->number % ANSWERS_KEPT];
    struct time_split split = request_split(request);
    bool is_whole = !request->began_unread;
    bool has_text = answer->request == request->number && answer->size > 0;
    bool waits = progress->state < STATE_PREFILL;
    bool hangs = !waits && hangs_go_on_in(requests->hangs, request->process.number);
    bool has_prompt = is_whole && request->has_prompt;
    bool has_age = is_whole && (request->account.arrival >= 0 || !waits);
    uint64_t age = trace->duration - MIN(request_began(request), trace->duration);
    uint64_t silent_ns = trace->duration - MIN(request->end, trace->duration);
    table_add(table, value_if(request->number != NO_NUMBER_YET, uint_value(request->number)),
              string_value(hangs ? "hung" : states[progress->state]),
              string_value(progress_words(progress, silent_ns)), value_if(has_age, uint_value(age)),
              string_value(trace_model(trace, request->place.model)->label),
              value_if(request->account.arrival >= 0,
                       uint_value(waits ? age - MIN(split.load, age) : split.queue)),
              value_if(is_whole, count_value(split.first_token)),
              value_if(is_whole, uint_value(request->generated_tokens)),
              value_if(is_whole, ratio_value(1e9, (double)split.per_token)),
              has_text ? text_value((struct text){answer->end, answer->size})
                       : value_if(request->generated_tokens == 0 && requests->has_texts && is_whole,
                                  string_value("")),
              count_value(progress->prompt_length),
              value_if(has_prompt, uint_value(request->cached_tokens + request->prompt_tokens)),
              value_if(has_prompt, uint_value(request->cached_tokens)),
              count_value(progress->layer), count_value(progress->stalled_by),
              value_if(!waits, uint_value(silent_ns)),
              value_if(has_age, uint_value(request_began(request))),
              value_if(request->process.pid, uint_value(request->process.pid)));
}

const char *live_requests_add(const struct live_requests *requests, struct result *result)
{
    const struct trace *trace = requests->trace;
    struct table *table =
        result_table(result, "in_flight", "in flight", columns_of_models(trace, in_flight_columns));
    requests_in_flight all = trace_progress(trace);
    uint64_t waiting = 0;
    vector_each (progress, &all) {
        add_in_flight(requests, table, progress);
        waiting += progress->state < STATE_PREFILL || progress->state == STATE_PREEMPTED;
    }

    table = result_table(result, "requests", "recent requests",
                         columns_of_models(trace, request_columns));
    table->rows_shown = RECENT_SHOWN;
    for (uint64_t back = 1; back <= MIN(requests->ended, (uint64_t)RECENT_KEPT); back++)
        request_row_add(table, trace, &requests->recent[(requests->ended - back) % RECENT_KEPT]);

    result_fact(result, "running_requests", uint_value(all.count - waiting));
    result_fact(result, "waiting_requests", uint_value(waiting));
    result_fact(result, "requests", uint_value(requests->ended));
    return format("%s running, %s waiting, %s ended", show_plural(all.count - waiting, "request"),
                  show_count(waiting), show_count(requests->ended));
}
