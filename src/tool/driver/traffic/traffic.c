/* Reads a recording's requests, and works out which waited for which. */
#include "tool/driver/traffic/traffic.h"

#include "tool/base/units.h"
#include "tool/collect/follow.h"

enum {
    FEWEST_REQUESTS = 8, /* that are taken, however long they took */
    LOOK_BACK = 256,     /* requests */
    TEMPLATE_TAIL = 8 /* tokens that open an answer, and that the next turn may spell otherwise */
};

/* A request that comes so soon after an answer is taken for the same client's next. */
static const uint64_t SAME_CLIENT_NS = 50000000;

struct timing {
    uint64_t arrival;
    uint64_t end;
    bool went_wrong;
};

typedef VECTOR(struct timing) timings;

static void on_request(void *state, const struct request *request)
{
    if (request->number < MOST_REQUESTS_KEPT)
        *vector_at((timings *)state, request->number) =
            (struct timing){request_began(request), MAX(request->end, request->start),
                            request->account.lost_tokens > 0 || request->ending == ENDING_ERROR};
}

/* Not an embedding, a prompt with an image, or one that was given up before its first token. */
static bool can_be_sent(const struct request_tokens *request)
{
    bool is_whole = request->has_ids && request->sampled.count > 0 && request->prompt_end > 0 &&
                    request->prompt_end <= request->fed.count;
    for (size_t at = 0; is_whole && at < request->prompt_end; at++)
        is_whole = request->fed.items[at] >= 0;
    return is_whole;
}

static int by_arrival(const void *a, const void *b)
{
    const struct sent_request *left = a;
    const struct sent_request *right = b;
    return ORDER(left->arrival, right->arrival) ?: ORDER(left->number, right->number);
}

static void keep_start(struct traffic *traffic, uint64_t busy_ns)
{
    uint64_t busy = 0;
    uint64_t last_end = 0;
    for (size_t i = 1; i < traffic->requests.count; i++) {
        const struct sent_request *before = &traffic->requests.items[i - 1];
        last_end = MAX(last_end, before->end);
        busy += MIN(last_end, before[1].arrival) - before->arrival;
        if (busy > busy_ns && i >= FEWEST_REQUESTS)
            traffic->requests.count = i;
    }
}

static bool continues(const struct sent_request *later, const struct sent_request *earlier)
{
    size_t size = earlier->prompt.count;
    return size > (size_t)2 * TEMPLATE_TAIL && later->prompt.count > size &&
           memcmp(later->prompt.items, earlier->prompt.items,
                  (size - TEMPLATE_TAIL) * sizeof *later->prompt.items) == 0;
}

/* A client waits for its answer before it asks again, so a faster server gets the next request
 * sooner, and a slower one does not get a chat's turns at once. */
static void tie_clients(struct traffic *traffic)
{
    struct sent_request *all = traffic->requests.items;
    bool *has_next = allocate(traffic->requests.count, sizeof *has_next);
    for (size_t i = 0; i < traffic->requests.count; i++) {
        uint64_t in_flight = 1;
        uint64_t best = 0;
        for (size_t j = i - MIN(i, LOOK_BACK); j < i; j++) {
            in_flight += all[j].end > all[i].arrival;
            if (all[j].end > all[i].arrival || has_next[j])
                continue;
            uint64_t fit = continues(&all[i], &all[j]) ? all[i].arrival + all[j].prompt.count
                           : all[i].arrival - all[j].end < SAME_CLIENT_NS ? all[j].end
                                                                          : 0;
            all[i].after = fit > best ? (int64_t)j : all[i].after;
            best = MAX(best, fit);
        }
        if (all[i].after >= 0)
            has_next[all[i].after] = true;
        traffic->clients = MAX(traffic->clients, in_flight);
    }
}

static _Noreturn void refuse(const char *path, const struct requests *requests)
{
    bool has_ids = false;
    vector_each (request, &requests->all)
        has_ids |= request->has_ids;
    if (requests->known == 0)
        fail("%s has no requests to replay\nRecord your server while it answers some: sonde record "
             "-- llama-server …",
             path);
    if (!has_ids)
        fail("%s has no prompts to replay\nRecord it again, without --no-text or --keep.", path);
    fail("none of the requests in %s can be replayed\nThat takes a prompt of text alone, and an "
         "answer of one token at least.",
         path);
}

const struct traffic *traffic_read(const char *path, uint64_t busy_ns)
{
    struct trace *trace = trace_new(path);
    struct requests *requests = requests_begin(trace);
    timings times = {0};
    trace_observe(trace, (struct observer){&times, .on_request = on_request});
    trace_read(trace);

    const struct model *model = trace_main_model(trace);
    struct traffic *traffic = NEW(struct traffic);
    for (size_t i = 0; i < MIN(requests->all.count, times.count); i++) {
        const struct request_tokens *request = &requests->all.items[i];
        if (request->model != model->id || times.items[i].went_wrong || !can_be_sent(request))
            continue;
        traffic->longest = MAX(traffic->longest, request->prompt_end + request->sampled.count);
        *vector_push(&traffic->requests) =
            (struct sent_request){i,
                                  {request->fed.items, request->prompt_end},
                                  request->sampled.count,
                                  times.items[i].arrival,
                                  times.items[i].end,
                                  UNKNOWN};
    }
    if (traffic->requests.count == 0)
        refuse(path, requests);
    traffic->vocabulary = model->about.vocabulary;
    traffic->recorded = requests->known;
    traffic->unfit = requests->known - traffic->requests.count;
    vector_sort(&traffic->requests, by_arrival);
    keep_start(traffic, busy_ns);
    tie_clients(traffic);

    /* Equal prompts may get each other's answers. Without its last token, none ends another. */
    struct requests sent = {0};
    vector_each (request, &traffic->requests)
        *vector_push(&sent.all) = requests->all.items[request->number];
    traffic->answers = follow_contents(trace, &sent, true);
    return traffic;
}

void traffic_describe(const struct traffic *traffic, struct result *result)
{
    uint64_t count = traffic->requests.count;
    const char *recorded = show_plural(traffic->recorded, "request");
    result_headline(
        result,
        count == traffic->recorded
            ? format("each run replays %s", recorded)
            : format("each run replays %s of %s", show_count(count), recorded),
        traffic->clients > 1 ? format("up to %s at once", show_count(traffic->clients)) : NULL,
        traffic->unfit ? format("%s cannot be replayed", show_count(traffic->unfit)) : NULL);
    result_fact(result, "recorded_requests", uint_value(traffic->recorded));
    result_fact(result, "replayed_requests", uint_value(count));
}
