/* Watches a server's sockets for when each HTTP request arrives, and how it is answered.
 *
 * llama-server serves a connection on one thread, which also tokenizes the prompt. That is how the
 * reader ties a client to a request. Of what is received and sent, only the route, the status and
 * the reason for stopping are kept. */
#include <dlfcn.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "target/probes/interpose/patched.h"
#include "target/probes/interpose/real_dlsym.h"
#include "target/probes/libc/libc_hook.h"
#include "target/recorder/recorder.h"

enum {
    /* The kernel counts in ticks of up to this length, so a shorter age says nothing. */
    LEAST_AGE_MS = 10,
    NS_PER_MS = 1000000,
    LEAST_FINAL_STATUS = 200,
    LEAST_ERROR_STATUS = 400
};

/* The last part of each path that asks for inference. */
static const struct route {
    const char *name;
    bool generates;
} routes[] = {
    {"completion", true}, {"completions", true},    {"chat", true},       {"infill", true},
    {"messages", true},   {"responses", true},      {"embedding", false}, {"embeddings", false},
    {"rerank", false},    {"transcriptions", true}, {"reranking", false},
};

/* Text within JSON has its quotes escaped, so a prompt or an answer cannot look like these. */
static const struct {
    const char *words;
    enum request_ending ending;
} endings[] = {
    {"\"stop_type\":\"eos\"", ENDING_STOP},
    {"\"stop_type\":\"word\"", ENDING_STOP},
    {"\"stop_type\":\"limit\"", ENDING_LIMIT},
    {"\"finish_reason\":\"stop\"", ENDING_STOP},
    {"\"finish_reason\":\"tool_calls\"", ENDING_STOP},
    {"\"finish_reason\":\"length\"", ENDING_LIMIT},
    {"\"stop_reason\":\"end_turn\"", ENDING_STOP},
    {"\"stop_reason\":\"tool_use\"", ENDING_STOP},
    {"\"stop_reason\":\"max_tokens\"", ENDING_LIMIT},
    {"\"error\":{\"code\":", ENDING_ERROR},
    {"\"data\":{\"code\":", ENDING_ERROR},
    {"data: {\"code\":", ENDING_ERROR},
};

static const char *const overflows[OVERFLOW_LIMIT] = {
    [OVERFLOW_PROMPT] = "exceed_context_size_error",
    [OVERFLOW_CACHE] = "Context size has been exceeded",
    [OVERFLOW_BATCH] = "is too large to process",
};

/* The client that this thread is serving. */
struct client {
    uint64_t number; /* 0 for none */
    int socket;
    const struct route *route;
    int64_t status;
    int64_t unsent;   /* of the body, or UNKNOWN for one that comes in chunks */
    unsigned endings; /* a bit for each that the answer has named */
    enum overflow overflow;
};

static THREAD_LOCAL struct client client;

/* In a server whose threads take turns at several connections, a thread tells nothing. */
static atomic_bool shares_threads;

static const char *find(struct text text, const char *words)
{
    return memmem(text.bytes, text.size, words, strlen(words));
}

static bool begins_with(struct text text, const char *words)
{
    return text.size >= strlen(words) && memcmp(text.bytes, words, strlen(words)) == 0;
}

/* The number that follows these words, or UNKNOWN. */
static int64_t number_after(struct text text, const char *words)
{
    const char *at = find(text, words);
    char digits[16] = "";
    if (!at)
        return UNKNOWN;
    text = text_after(text, (size_t)(at - text.bytes) + strlen(words));
    memcpy(digits, text.bytes, MIN(text.size, sizeof digits - 1));
    return MAX(strtoll(digits, NULL, 10), UNKNOWN);
}

static struct text header_of(struct text message)
{
    const char *end = find(message, "\r\n\r\n");
    return (struct text){message.bytes, end ? (size_t)(end - message.bytes) + 4 : message.size};
}

static int64_t body_size(struct text header)
{
    return MAX(number_after(header, "\nContent-Length:"),
               number_after(header, "\ncontent-length:"));
}

static const struct route *route_of(struct text message)
{
    struct text path = text_after(message, strlen("POST "));
    size_t end = 0;
    size_t start = 0;
    for (; end < path.size && path.bytes[end] != ' ' && path.bytes[end] != '?'; end++)
        start = path.bytes[end] == '/' ? end + 1 : start;
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        if (text_equal((struct text){path.bytes + start, end - start}, text_of(routes[i].name)))
            return &routes[i];
    }
    return NULL;
}

/* The server's threads may all have been busy while these bytes lay in the kernel. */
static int64_t age_ns(int socket)
{
    struct tcp_info info;
    socklen_t size = sizeof info;
    bool is_old = getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
                  info.tcpi_last_data_recv > LEAST_AGE_MS;
    return is_old ? (int64_t)info.tcpi_last_data_recv * NS_PER_MS : 0;
}

/* An answer for several prompts may name several endings. `otherwise` is for one that names none.
 */
static void finish(enum request_ending otherwise)
{
    unsigned named = client.endings;
    enum request_ending ending = client.status >= LEAST_ERROR_STATUS ? ENDING_ERROR
                                 : named == 0                        ? otherwise
                                 : named & (named - 1)               ? ENDING_UNKNOWN
                                                       : (enum request_ending)__builtin_ctz(named);
    recorder_follow_others();
    EMIT(ANSWER, answer, 0, client.number, client.status, ending, client.overflow);
    recorder_client_is_done();
    client.number = 0;
}

static bool links_llama(void)
{
    OWN_WORK();
    bool is_there =
        real_dlsym(RTLD_NEXT, "llama_tokenize") || patched_private(NULL, "llama_tokenize");
    dlerror();
    return is_there;
}

static void arrive(int socket, struct text message)
{
    static _Atomic uint64_t last_number;
    if (client.number) {
        shares_threads |= socket != client.socket;
        finish(ENDING_UNKNOWN);
    }
    const struct route *route = route_of(message);
    if (!route || shares_threads || !recorder_is_live() || (!last_number && !links_llama()))
        return;
    client = (struct client){++last_number, socket, route, UNKNOWN, UNKNOWN};
    recorder_follow_others();
    int64_t waited_ns = age_ns(socket);
    EMIT(ARRIVAL, arrival, 0, client.number, waited_ns, text_of(route->name),
         body_size(header_of(message)));
    recorder_client_waits((uint64_t)waited_ns);
}

static bool is_gone(ssize_t result)
{
    return result < 0 && errno != EAGAIN && errno != EINTR;
}

static ssize_t received(int socket, const void *bytes, size_t room, int flags, ssize_t result)
{
    int saved_errno = errno;
    struct text message = {bytes, MIN((size_t)MAX(result, 0), room)};
    if (client.number && socket == client.socket && (result == 0 || is_gone(result)))
        finish(ENDING_CANCELLED);
    else if (!(flags & (MSG_PEEK | MSG_TRUNC)) && begins_with(message, "POST ") &&
             SONDE_RECORDING())
        arrive(socket, message);
    else if (client.number && result > 0)
        recorder_client_sends();
    errno = saved_errno;
    return result;
}

static void read_body(struct text body)
{
    for (size_t i = 0; client.route->generates && i < COUNT_OF(endings); i++)
        client.endings |= find(body, endings[i].words) ? 1U << endings[i].ending : 0;
    bool has_failed = client.status >= LEAST_ERROR_STATUS || client.endings >> ENDING_ERROR & 1;
    for (enum overflow kind = OVERFLOW_PROMPT; has_failed && kind < OVERFLOW_LIMIT; kind++)
        client.overflow = find(body, overflows[kind]) ? kind : client.overflow;
}

static void sent(struct text bytes)
{
    if (client.status < LEAST_FINAL_STATUS) {
        struct text header = header_of(bytes);
        client.status = number_after(header, "HTTP/1.1 ");
        client.unsent = body_size(header);
        bytes = text_after(bytes, header.size);
    }
    if (client.status < LEAST_FINAL_STATUS)
        return;
    read_body(bytes);
    if (client.unsent > 0)
        client.unsent -= MIN((int64_t)bytes.size, client.unsent);
    if (client.unsent == 0 || (client.unsent < 0 && begins_with(bytes, "0\r\n")))
        finish(client.route->generates ? ENDING_UNKNOWN : ENDING_STOP);
}

LIBC_HOOK(ssize_t, recv, int socket, void *to, size_t size, int flags)
{
    return received(socket, to, size, flags, NEXT(recv)(socket, to, size, flags));
}

LIBC_HOOK(ssize_t, __recv_chk, int socket, void *to, size_t size, size_t room, int flags)
{
    return received(socket, to, size, flags, NEXT(__recv_chk)(socket, to, size, room, flags));
}

LIBC_HOOK(ssize_t, send, int socket, const void *from, size_t size, int flags)
{
    ssize_t result = NEXT(send)(socket, from, size, flags);
    if (LIKELY(!client.number) || socket != client.socket)
        return result;
    int saved_errno = errno;
    if (is_gone(result))
        finish(ENDING_CANCELLED);
    else if (result > 0)
        sent((struct text){from, (size_t)result});
    errno = saved_errno;
    return result;
}

LIBC_HOOK(int, shutdown, int socket, int how)
{
    int saved_errno = errno;
    if (client.number && socket == client.socket)
        finish(ENDING_CANCELLED);
    errno = saved_errno;
    return NEXT(shutdown)(socket, how);
}
