/* HTTP through libcurl. */
#include "tool/export/otlp/http.h"

#define ZLIB_CONST
#include <ctype.h>
#include <inttypes.h>
#include <poll.h>
#include <zlib.h>

#include <sonde/base.h>

#include "core/random.h"
#include "core/ring/clock.h"
#include "tool/base/curl.h"
#include "tool/export/otlp/answer.h"

enum {
    FIRST_PAUSE_MS = 500,
    LONGEST_ANSWER = 4 << 20, /* a longer one counts as a failure */
    LONGEST_QUOTE = 400,      /* bytes of a back end's message that are shown */
    MOST_REDIRECTS = 5
};

struct http {
    const struct endpoint *endpoint;
    const char *shown_url;
    CURL *handle;
    string_builder packed;
    struct curl_slist *headers;
    struct curl_slist *plain_headers; /* without the user's, which may hold secrets */
    char *answer;
    size_t answer_size;
    uint64_t not_before_ms; /* by the last Retry-After */
    char words[LONGEST_QUOTE + 400];
};

void http_load(void)
{
    curl_load("sending OTLP");
}

static size_t keep_answer(char *bytes, size_t one, size_t size, void *context)
{
    struct http *http = context;
    size_t kept = MIN(size, LONGEST_ANSWER - http->answer_size);
    memcpy(http->answer + http->answer_size, bytes, kept);
    http->answer_size += kept;
    return kept;
}

static void close_handle(void *handle)
{
    curl.easy_cleanup(handle);
}

/* An http or https address, without its password or query. */
struct address {
    const char *scheme;
    struct text host; /* with its port */
    struct text path;
};

static struct address address_of(const char *url)
{
    const char *host = strstr(url, "//") + 2;
    const char *at = memrchr(host, '@', strcspn(host, "/"));
    host = at ? at + 1 : host;
    const char *path = host + strcspn(host, "/?#");
    return (struct address){starts_with(url, "https") ? "https" : "http",
                            {host, (size_t)(path - host)},
                            {path, strcspn(path, "?#")}};
}

static const char *url_to_show(const char *url)
{
    struct address address = address_of(url);
    return format("%s://%.*s%.*s", address.scheme, (int)address.host.size, address.host.bytes,
                  (int)address.path.size, address.path.bytes);
}

struct http *http_open(const struct endpoint *endpoint)
{
    http_load();
    struct http *http = NEW(struct http);
    *http = (struct http){endpoint, url_to_show(endpoint->url), curl.easy_init()};
    if (!http->handle)
        fail("out of memory");
    defer(close_handle, http->handle);
    struct curl_slist *headers = with_header(NULL, "Content-Type", "application/x-protobuf");
    headers = with_header(headers, "Expect", "");
    if (endpoint->compresses)
        headers = with_header(headers, "Content-Encoding", "gzip");
    http->headers = http->plain_headers = headers;
    vector_each (pair, &endpoint->headers)
        http->headers = with_header(http->headers, pair->key, pair->value);
    http->answer = reallocate(NULL, LONGEST_ANSWER, 1);
    const struct {
        CURLoption option;
        const void *value;
    } options[] = {{CURLOPT_URL, endpoint->url},
                   {CURLOPT_USERAGENT, "sonde/" SONDE_VERSION},
                   {CURLOPT_WRITEFUNCTION, keep_answer},
                   {CURLOPT_WRITEDATA, http},
                   {CURLOPT_CAINFO, endpoint->certificate},
                   {CURLOPT_SSLCERT, endpoint->client_certificate},
                   {CURLOPT_SSLKEY, endpoint->client_key}};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (options[i].value && curl.easy_setopt(http->handle, options[i].option, options[i].value))
            fail("libcurl refuses the settings for %s", http->shown_url);
    }
    return http;
}

static struct text gzipped(string_builder *out, struct text body)
{
    z_stream stream = {(const unsigned char *)body.bytes, (unsigned)body.size};
    stream.avail_out = (unsigned)compressBound(body.size) + 32;
    vector_at(out, stream.avail_out);
    stream.next_out = (unsigned char *)out->items;
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY) !=
        Z_OK)
        fail("out of memory");
    deflate(&stream, Z_FINISH);
    deflateEnd(&stream);
    return (struct text){out->items, stream.total_out};
}

static bool may_pass(CURLcode code, long status)
{
    return code == CURLE_OK ? status == 429 || (status >= 502 && status <= 504)
                            : code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST ||
                                  code == CURLE_GOT_NOTHING || code == CURLE_SEND_ERROR ||
                                  code == CURLE_RECV_ERROR;
}

static uint64_t now_ms(void)
{
    return clock_ns(CLOCK_MONOTONIC) / 1000000;
}

struct attempt {
    CURLcode code;
    long status;
    const char *location; /* of a redirect that was not followed */
};

static struct attempt post_to(struct http *http, const char *url, uint64_t deadline)
{
    struct address own = address_of(http->endpoint->url);
    struct address address = address_of(url);
    bool is_own = strcmp(own.scheme, address.scheme) == 0 && text_equal(own.host, address.host);
    curl.easy_setopt(http->handle, CURLOPT_URL, url);
    curl.easy_setopt(http->handle, CURLOPT_HTTPHEADER,
                     is_own ? http->headers : http->plain_headers);
    curl.easy_setopt(http->handle, CURLOPT_TIMEOUT_MS,
                     deadline == UINT64_MAX ? 0L : MAX((long)(deadline - now_ms()), 1L));
    http->answer_size = 0;
    struct attempt attempt = {curl.easy_perform(http->handle)};
    curl.easy_getinfo(http->handle, CURLINFO_RESPONSE_CODE, &attempt.status);
    curl.easy_getinfo(http->handle, CURLINFO_REDIRECT_URL, &attempt.location);
    return attempt;
}

/* Only 307 and 308 keep a POST's body. What was encrypted is never sent on in the clear. */
static struct attempt post_and_follow(struct http *http, uint64_t deadline)
{
    const char *url = http->endpoint->url;
    for (int redirects = 0;; redirects++) {
        bool is_encrypted = starts_with(url, "https://");
        struct attempt attempt = post_to(http, url, deadline);
        url = attempt.location;
        if (attempt.code != CURLE_OK || (attempt.status != 307 && attempt.status != 308) || !url ||
            redirects == MOST_REDIRECTS ||
            !(starts_with(url, "https://") || (starts_with(url, "http://") && !is_encrypted)))
            return attempt;
    }
}

static const char *say(struct http *http, const char *what, struct text quote)
{
    struct text shown = text_prefix(quote, LONGEST_QUOTE);
    while (shown.size > 0 && isspace((unsigned char)shown.bytes[shown.size - 1]))
        shown.size--;
    snprintf(http->words, sizeof http->words, "%s %s%s%.*s%s", http->shown_url, what,
             shown.size ? ": " : "", (int)shown.size, shown.bytes,
             quote.size > LONGEST_QUOTE ? "…" : "");
    return http->words;
}

static bool answer_is(const struct http *http, const char *kind)
{
    const char *type = NULL;
    curl.easy_getinfo(http->handle, CURLINFO_CONTENT_TYPE, &type);
    return type && strcasestr(type, kind);
}

/* Some back ends answer a success with JSON or a word, against the specification. */
static struct delivery judge_success(struct http *http, long status)
{
    struct answer answer = answer_to_success((struct text){http->answer, http->answer_size});
    if (!answer.is_readable && answer_is(http, "protobuf"))
        return (struct delivery){
            .words = say(http, "gave an answer that cannot be read", text_of("")), status};
    char what[64] = "took all, and warns";
    if (answer.rejected)
        snprintf(what, sizeof what, "rejected %" PRIu64 " of them", answer.rejected);
    bool has_words = answer.rejected || answer.message.size;
    return (struct delivery){true, answer.rejected,
                             has_words ? say(http, what, answer.message) : NULL, status};
}

/* A proxy answers with text of its own, in place of a Status. */
static const char *explain_failure(struct http *http, struct attempt attempt, uint64_t asked_s)
{
    if (attempt.code == CURLE_WRITE_ERROR)
        return say(http, "gave an answer that is too long to read", text_of(""));
    if (attempt.code != CURLE_OK)
        return say(http, "did not answer", text_of(curl.easy_strerror(attempt.code)));
    char what[128];
    int size = snprintf(what, sizeof what, "answered %ld", attempt.status);
    if (asked_s)
        snprintf(what + size, sizeof what - (size_t)size,
                 " and asks for a wait of %" PRIu64 " s, which would pass the timeout", asked_s);
    if (attempt.location) {
        snprintf(what + size, sizeof what - (size_t)size, ", a redirect that is not followed");
        bool has_password = strchr(attempt.location, '@');
        return say(
            http, what,
            (struct text){attempt.location, has_password ? 0 : strcspn(attempt.location, "?#")});
    }
    struct text body = {http->answer, http->answer_size};
    struct answer answer = answer_to_failure(body);
    bool is_text = answer_is(http, "text") || answer_is(http, "json") ||
                   (!answer.is_readable && !answer_is(http, "protobuf"));
    return say(http, what, is_text ? body : answer.message);
}

static void sleep_until(uint64_t time_ms)
{
    for (uint64_t now = 0; (now = now_ms()) < time_ms;)
        poll(NULL, 0, (int)MIN(time_ms - now, (uint64_t)INT32_MAX));
}

struct delivery http_post(struct http *http, struct text body)
{
    body = http->endpoint->compresses ? gzipped(&http->packed, body) : body;
    curl.easy_setopt(http->handle, CURLOPT_POSTFIELDSIZE, (long)body.size);
    curl.easy_setopt(http->handle, CURLOPT_POSTFIELDS, body.bytes);
    uint64_t timeout_ms = http->endpoint->timeout_ms;
    uint64_t deadline = timeout_ms ? now_ms() + timeout_ms : UINT64_MAX;
    /* Even without a timeout, a back end that is down is not tried for ever. */
    uint64_t last_try = now_ms() + (timeout_ms ?: USUAL_TIMEOUT_MS);
    if (http->not_before_ms >= deadline)
        return (struct delivery){
            .words = say(http, "has asked for a wait that would pass the timeout", text_of(""))};
    sleep_until(http->not_before_ms);
    struct dice dice = {clock_ns(CLOCK_REALTIME)};
    for (uint64_t pause = FIRST_PAUSE_MS;; pause *= 2) {
        struct attempt attempt = post_and_follow(http, deadline);
        if (attempt.code == CURLE_OK && attempt.status / 100 == 2)
            return judge_success(http, attempt.status);
        curl_off_t asked = 0;
        bool is_passing = may_pass(attempt.code, attempt.status);
        if (is_passing)
            curl.easy_getinfo(http->handle, CURLINFO_RETRY_AFTER, &asked);
        uint64_t asked_s = (uint64_t)MIN(MAX(asked, 0), INT32_MAX);
        uint64_t next =
            now_ms() + (asked_s ? asked_s * 1000 : pause / 2 + dice_below(&dice, pause));
        if (asked_s)
            http->not_before_ms = next;
        if (!is_passing || next >= (asked_s ? deadline : last_try))
            return (struct delivery){.words = explain_failure(http, attempt, asked_s),
                                     attempt.status};
        sleep_until(next);
    }
}
