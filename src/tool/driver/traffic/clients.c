/* Sends the requests, and times them as their clients would. */
#include "tool/driver/traffic/clients.h"

#include <inttypes.h>
#include <poll.h>

#include "core/ring/clock.h"
#include "tool/base/curl.h"
#include "tool/base/units.h"

enum {
    READY_POLL_MS = 10,
    LONGEST_POLL_MS = 100,
    LONGEST_QUOTE = 200
};

static const uint64_t NOT_YET = UINT64_MAX;
static const char EVENT[] = "data: ";

struct call {
    uint64_t due; /* by the recording's clock */
    uint64_t sent;
    uint64_t first_token;
    string_builder answer;
    CURL *handle;
};

struct replay {
    struct clients *clients;
    CURLM *multi;
    struct curl_slist *headers;
    struct call *calls;
    size_t in_flight;
    size_t answered;
    uint64_t lead; /* of the recording's clock over the machine's, which may wrap */
    double total_ns;
    double first_token_ns;
    double tokens;
};

static uint64_t now(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

static size_t take_answer(char *bytes, size_t one, size_t size, void *context)
{
    struct call *call = context;
    append(&call->answer, (struct text){bytes, size});
    if (!call->first_token && strstr(call->answer.items, EVENT))
        call->first_token = now();
    return size;
}

static void open_call(const struct replay *replay, struct call *call, const char *route)
{
    call->handle = curl.easy_init();
    if (!call->handle)
        fail("out of memory");
    curl.easy_setopt(call->handle, CURLOPT_URL,
                     format("http://127.0.0.1:%d/%s", replay->clients->port, route));
    curl.easy_setopt(call->handle, CURLOPT_PROXY, "");
    curl.easy_setopt(call->handle, CURLOPT_HTTPHEADER, replay->headers);
    curl.easy_setopt(call->handle, CURLOPT_WRITEFUNCTION, take_answer);
    curl.easy_setopt(call->handle, CURLOPT_WRITEDATA, call);
    curl.easy_setopt(call->handle, CURLOPT_PRIVATE, call);
    /* An idle connection holds one of the server's threads. */
    curl.easy_setopt(call->handle, CURLOPT_FORBID_REUSE, 1L);
}

/* NULL unless it has an answer. */
static json_t *get(const struct replay *replay, const char *route)
{
    struct call call = {0};
    long status = 0;
    open_call(replay, &call, route);
    curl.easy_setopt(call.handle, CURLOPT_TIMEOUT_MS, 1000L);
    curl.easy_perform(call.handle);
    curl.easy_getinfo(call.handle, CURLINFO_RESPONSE_CODE, &status);
    curl.easy_cleanup(call.handle);
    json_t *answer = status == 200 ? json_loads(built(&call.answer).bytes, 0, NULL) : NULL;
    release(call.answer.items);
    return answer;
}

/* Another model would read the tokens as other text. */
static const char *other_vocabulary(const struct replay *replay)
{
    json_t *model = json_array_get(json_object_get(get(replay, "v1/models"), "data"), 0);
    double own = member_number(json_object_get(model, "meta"), "n_vocab");
    double recorded = (double)replay->clients->traffic->vocabulary;
    return own > 0 && recorded > 0 && own != recorded
               ? format("has a vocabulary of %.0f tokens, but the traffic was recorded with one of "
                        "%.0f",
                        own, recorded)
               : NULL;
}

static void send_request(struct replay *replay, size_t index)
{
    const struct sent_request *request = &replay->clients->traffic->requests.items[index];
    struct call *call = &replay->calls[index];
    string_builder body = {0};
    append_format(&body, "{\"stream\":true,\"ignore_eos\":true,\"n_predict\":%" PRIu64,
                  request->output);
    vector_each (token, &request->prompt)
        append_format(&body, token == request->prompt.items ? ",\"prompt\":[%d" : ",%d", *token);
    append(&body, text_of("]}"));
    open_call(replay, call, "completion");
    curl.easy_setopt(call->handle, CURLOPT_COPYPOSTFIELDS, body.items);
    release(body.items);
    curl.multi_add_handle(replay->multi, call->handle);
    call->due = NOT_YET;
    call->sent = now();
    replay->in_flight++;
}

/* Returns how long the next may wait. While the server would be idle, the clock jumps ahead. */
static uint64_t send_those_due(struct replay *replay)
{
    for (;;) {
        size_t next = 0;
        for (size_t i = 0; i < replay->clients->traffic->requests.count; i++)
            next = replay->calls[i].due < replay->calls[next].due ? i : next;
        uint64_t due = replay->calls[next].due;
        if (replay->in_flight == 0)
            replay->lead = due - now();
        uint64_t time = now() + replay->lead;
        if (due > time)
            return due - time;
        send_request(replay, next);
    }
}

/* The last event of a stream sums it up. A refusal is no stream. */
static const char *problem_with(const struct call *call, const struct sent_request *request)
{
    const char *last = built(&call->answer).bytes;
    for (const char *at = last; (at = strstr(at, "\n\n")) && at[2]; at += 2)
        last = at + 2;
    const char *object = strchr(last, '{');
    json_t *event = object ? json_loads(object, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL) : 0;
    double tokens = member_number(event, "tokens_predicted");
    if (json_is_true(json_object_get(event, "stop")) && tokens >= 0)
        return tokens == (double)request->output
                   ? NULL
                   : format("gave %.0f of the %s of request %" PRIu64, tokens,
                            show_plural(request->output, "token"), request->number);
    const char *message = member_text(json_object_get(event, "error") ?: event, "message");
    return format("did not answer request %" PRIu64 "%s%s", request->number, message ? ": " : "",
                  text_copy(text_prefix(text_of(message), LONGEST_QUOTE)).bytes);
}

static void close_call(const struct replay *replay, struct call *call)
{
    curl.multi_remove_handle(replay->multi, call->handle);
    curl.easy_cleanup(call->handle);
    release(call->answer.items);
    call->handle = NULL;
}

static void finish_call(struct replay *replay, struct call *call)
{
    uint64_t end = now();
    const struct traffic *traffic = replay->clients->traffic;
    const struct sent_request *request = &traffic->requests.items[call - replay->calls];
    replay->clients->problem = replay->clients->problem ?: problem_with(call, request);
    replay->total_ns += (double)(end - call->sent);
    replay->first_token_ns += (double)(call->first_token - call->sent);
    replay->tokens += (double)request->output;
    replay->in_flight--;
    replay->answered++;
    vector_each (next, &traffic->requests) {
        if (next->after == call - replay->calls)
            replay->calls[next - traffic->requests.items].due =
                end + replay->lead + (next->arrival - request->end);
    }
    close_call(replay, call);
}

static void advance(struct replay *replay)
{
    uint64_t wait_ms = MIN(send_those_due(replay) / 1000000 + 1, LONGEST_POLL_MS);
    int count = 0;
    curl.multi_poll(replay->multi, NULL, 0, (int)wait_ms, NULL);
    curl.multi_perform(replay->multi, &count);
    for (CURLMsg *message; (message = curl.multi_info_read(replay->multi, &count));) {
        struct call *call = NULL;
        curl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &call);
        finish_call(replay, call);
    }
}

static json_t *metrics_of(const struct replay *replay, double busy_ns)
{
    double count = (double)replay->answered;
    json_t *metrics = json_pack("{s:f, s:f, s:f, s:f}", METRIC_TOTAL, replay->total_ns / count,
                                METRIC_TTFT, replay->first_token_ns / count, METRIC_THROUGHPUT,
                                replay->tokens * 1e9 / busy_ns, METRIC_WALL, busy_ns);
    if (replay->tokens > count)
        member_set(metrics, METRIC_TOKENS,
                   document_number((replay->tokens - count) * 1e9 /
                                   (replay->total_ns - replay->first_token_ns)));
    return metrics;
}

static bool may_go_on(pid_t server, uint64_t deadline)
{
    return !spawn_interruption() && !spawn_has_ended(server) && now() < deadline;
}

void clients_attend(void *context, pid_t server, uint64_t deadline)
{
    struct clients *clients = context;
    size_t count = clients->traffic->requests.count;
    struct replay replay = {clients, curl.multi_init(),
                            with_header(NULL, "Authorization", format("Bearer %s", clients->key)),
                            allocate(count, sizeof *replay.calls)};
    replay.headers = with_header(replay.headers, "Content-Type", "application/json");
    replay.headers = with_header(replay.headers, "Expect", "");
    for (size_t i = 0; i < count; i++) {
        const struct sent_request *request = &clients->traffic->requests.items[i];
        replay.calls[i].due = request->after < 0 ? request->arrival : NOT_YET;
    }
    while (may_go_on(server, deadline) && !get(&replay, "health"))
        poll(NULL, 0, READY_POLL_MS);
    if (may_go_on(server, deadline))
        clients->problem = other_vocabulary(&replay);
    uint64_t start = now();
    while (replay.answered < count && !clients->problem && may_go_on(server, deadline))
        advance(&replay);
    if (replay.answered == count && !clients->problem)
        clients->metrics = metrics_of(&replay, (double)(now() - start));
    for (size_t i = 0; i < count; i++) {
        if (replay.calls[i].handle)
            close_call(&replay, &replay.calls[i]);
    }
    curl.multi_cleanup(replay.multi);
}
