/* HTTP through libcurl. */
#include "tool/export/otlp/http.h"

#define CURL_DISABLE_TYPECHECK
#define ZLIB_CONST
#include <curl/curl.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <poll.h>
#include <zlib.h>

#include <sonde/base.h>

#include "core/format/varint.h"
#include "core/random.h"
#include "core/ring/clock.h"

enum {
    FIRST_PAUSE_MS = 500,
    LONGEST_ANSWER = 4096
};

#define CURL_CALLS(X) \
    X(easy_init) X(easy_setopt) X(easy_perform) X(easy_getinfo) X(easy_strerror) X(easy_cleanup)

static struct {
#define DECLARE(name) __typeof__(curl_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
    CURL_CALLS(DECLARE)
} curl;

struct http {
    const struct endpoint *endpoint;
    const char *shown_url;
    CURL *handle;
    string_builder packed;
    char answer[LONGEST_ANSWER];
    size_t answer_size;
    char problem[512];
};

void http_load(void)
{
    void *library = dlopen("libcurl.so.4", RTLD_NOW);
    library = library ? library : dlopen("libcurl-gnutls.so.4", RTLD_NOW);
    if (!library)
        fail("sending OTLP takes libcurl.so.4, which this system lacks; install libcurl4");
#define FIND(name) curl.name = dlsym(library, "curl_" #name);
    CURL_CALLS(FIND)
}

static size_t keep_answer(char *bytes, size_t one, size_t size, void *context)
{
    struct http *http = context;
    size_t kept = MIN(size, sizeof http->answer - http->answer_size);
    memcpy(http->answer + http->answer_size, bytes, kept);
    http->answer_size += kept;
    return size;
}

static struct curl_slist *with_header(struct curl_slist *rest, const char *key, const char *value)
{
    struct curl_slist *first = NEW(struct curl_slist);
    *first = (struct curl_slist){format("%s: %s", key, value), rest};
    return first;
}

static void close_handle(void *handle)
{
    curl.easy_cleanup(handle);
}

/* Without a password or a query. */
static const char *url_to_show(const char *url)
{
    const char *host = strstr(url, "//") + 2;
    const char *at = memrchr(host, '@', strcspn(host, "/"));
    const char *rest = at ? at + 1 : host;
    return format("%.*s%.*s", (int)(host - url), url, (int)strcspn(rest, "?"), rest);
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
    vector_each (pair, &endpoint->headers)
        headers = with_header(headers, pair->key, pair->value);
    const struct {
        CURLoption option;
        const void *value;
    } options[] = {{CURLOPT_URL, endpoint->url},
                   {CURLOPT_HTTPHEADER, headers},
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

/* An answer's field 1 is its partial success, and there field 1 is a count and field 2 a message.
 */
static const char *rejection_in(struct http *http)
{
    struct cursor answer = cursor_over(http->answer, http->answer_size);
    struct text partial = cursor_varint(&answer) == 0x0A ? cursor_text(&answer) : text_of("");
    answer = cursor_over(partial.bytes, partial.size);
    uint64_t rejected = cursor_varint(&answer) == 0x08 ? cursor_varint(&answer) : 0;
    struct text message = cursor_varint(&answer) == 0x12 ? cursor_text(&answer) : text_of("");
    snprintf(http->problem, sizeof http->problem, "%s rejected %" PRIu64 " of them: %.*s",
             http->shown_url, rejected, (int)message.size, message.bytes);
    return rejected ? http->problem : NULL;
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

struct delivery http_post(struct http *http, struct text body)
{
    body = http->endpoint->compresses ? gzipped(&http->packed, body) : body;
    curl.easy_setopt(http->handle, CURLOPT_POSTFIELDSIZE, (long)body.size);
    curl.easy_setopt(http->handle, CURLOPT_POSTFIELDS, body.bytes);
    uint64_t deadline = now_ms() + http->endpoint->timeout_ms;
    struct dice dice = {clock_ns(CLOCK_REALTIME)};
    for (uint64_t pause = FIRST_PAUSE_MS;; pause *= 2) {
        long status = 0;
        curl_off_t asked_s = 0;
        http->answer_size = 0;
        curl.easy_setopt(http->handle, CURLOPT_TIMEOUT_MS, MAX((long)(deadline - now_ms()), 1));
        CURLcode code = curl.easy_perform(http->handle);
        curl.easy_getinfo(http->handle, CURLINFO_RESPONSE_CODE, &status);
        curl.easy_getinfo(http->handle, CURLINFO_RETRY_AFTER, &asked_s);
        if (code == CURLE_OK && status / 100 == 2)
            return (struct delivery){rejection_in(http), status};
        uint64_t wait = asked_s > 0 ? (uint64_t)MIN(asked_s, INT32_MAX) * 1000
                                    : pause / 2 + dice_below(&dice, pause);
        if (may_pass(code, status) && now_ms() + wait < deadline) {
            poll(NULL, 0, (int)wait);
            continue;
        }
        if (code == CURLE_OK)
            snprintf(http->problem, sizeof http->problem, "%s answered %ld", http->shown_url,
                     status);
        else
            snprintf(http->problem, sizeof http->problem, "%s: %s", http->shown_url,
                     curl.easy_strerror(code));
        return (struct delivery){http->problem, status};
    }
}
