/* Works out the state of requests from what their threads are in the middle of. */
#include "tool/model/progress.h"

#include "tool/model/inference.h"

/* Any server pauses its streams for a short prompt. */
static const uint64_t LONG_PROMPT_NS = 250000000;

/* A thread does little else between two passes of one prompt. */
static const uint64_t BETWEEN_PASSES_NS = 100000000;

bool trace_is_loading(const struct trace *trace)
{
    vector_each (track, &trace->reader->tracks) {
        if (track_is_loading(*track))
            return true;
    }
    return false;
}

static bool pass_holds(const struct pass *pass, const struct request *request)
{
    vector_each (part, &pass->parts) {
        if (part->request == (int64_t)request->number)
            return true;
    }
    return false;
}

/* The one that runs its passes, or NULL. */
static const struct track *thread_of(const struct reader *reader, const struct open_request *open)
{
    vector_each (each, &reader->tracks) {
        const struct track *track = *each;
        if (track->thread > 0 &&
            (open->thread == track->serial + 1 ||
             (track->passes.count > 0 && pass_holds(track->passes.items, &open->request))))
            return track;
    }
    return NULL;
}

/* The request whose prompt the thread has long been busy with, or UNKNOWN. */
static int64_t long_prompt_on(const struct track *track, uint64_t now)
{
    struct blocker prompt = track->last_prompt;
    if (track->passes.count == 0) {
        bool goes_on = track_is_in_stage(track, STAGE_WAIT)
                           ? track->charged.prompt_tokens > 0
                           : now - MIN(track->last_prompt_ended, now) < BETWEEN_PASSES_NS;
        uint64_t ns = prompt.ns + now - MIN(track->last_prompt_ended, now);
        return goes_on && ns >= LONG_PROMPT_NS ? prompt.request : UNKNOWN;
    }
    const struct pass *pass = track->passes.items;
    const struct batch_part *largest = NULL;
    vector_each (part, &pass->parts) {
        if (part->phase == PHASE_PREFILL && (!largest || part->count > largest->count))
            largest = part;
    }
    if (!largest)
        return UNKNOWN;
    uint64_t ns =
        now - MIN(pass->start, now) + (largest->request == prompt.request ? prompt.ns : 0);
    return ns >= LONG_PROMPT_NS ? largest->request : UNKNOWN;
}

static int64_t layer_of(const struct trace *trace, const struct track *track)
{
    for (size_t i = track->open.count; i-- > 0;) {
        const struct span *span = &track->open.items[i];
        if (span->kind == SPAN_NODE || span->kind == SPAN_STEP)
            return span->kind == SPAN_NODE ? trace->nodes.items[span->subject].layer : span->layer;
    }
    return UNKNOWN;
}

static struct progress_of_request progress_of(const struct reader *reader,
                                              const struct open_request *open)
{
    const struct request *request = &open->request;
    const struct track *track = thread_of(reader, open);
    const struct pass *pass = track && track->passes.count ? track->passes.items : NULL;
    bool is_in_pass = pass && pass_holds(pass, request);
    bool decodes = request->generated_tokens > 0 || request->phases & 1U << PHASE_DECODE;
    struct progress_of_request progress = {*request, STATE_QUEUED, UNKNOWN, UNKNOWN, UNKNOWN};
    if (!request->has_started && !decodes)
        return progress;
    progress.state = decodes ? STATE_DECODING : STATE_PREFILL;
    if (!request->began_unread)
        progress.prompt_length =
            decodes ? (int64_t)request->prompt_end : prompt_length(reader, open);
    if (open->awaits_resuming) {
        progress.state = STATE_PREEMPTED;
        return progress;
    }
    if (is_in_pass && !decodes) {
        progress.layer = layer_of(reader->trace, track);
        return progress;
    }
    int64_t blocker = track ? long_prompt_on(track, reader->trace->duration) : UNKNOWN;
    if (blocker >= 0 && blocker != (int64_t)request->number) {
        progress.state = STATE_STALLED;
        progress.stalled_by = blocker;
    }
    return progress;
}

static bool waits_for_load(const struct reader *reader, const struct client *client)
{
    vector_each (track, &reader->tracks) {
        const struct process *process = (*track)->process;
        bool is_own = process == client->process ||
                      (!client->process->serving && process->parent == client->process->id.pid);
        if (is_own && track_is_loading(*track))
            return true;
    }
    return false;
}

/* A request that has no client yet is that of one who seems to wait: the first that can be. */
static bool take_untied(const struct reader *reader, const struct client *client, bool *is_taken)
{
    vector_each (slot, &client->process->slots) {
        const struct open_request *open = request_in(reader, *slot);
        if (open && !open->has_sought_client && !is_taken[*slot] &&
            client_may_own(client, &open->request))
            return is_taken[*slot] = true;
    }
    return false;
}

static void add_waiting(const struct reader *reader, requests_in_flight *all)
{
    bool *is_taken = allocate(reader->inference->slots.count, sizeof *is_taken);
    vector_each (each, &reader->inference->clients) {
        const struct client *client = *each;
        if (client->is_answered || client->is_passed_on || client->is_in_doubt ||
            client->requests > 0)
            continue;
        bool loads = waits_for_load(reader, client);
        if ((!loads && !client->process->serving) || take_untied(reader, client, is_taken))
            continue;
        struct request request = client_as_request(reader, client);
        *vector_push(all) = (struct progress_of_request){
            request, loads ? STATE_LOADING : STATE_QUEUED,
            client->longest_text ? (int64_t)client->longest_text : UNKNOWN, UNKNOWN, UNKNOWN};
    }
    release(is_taken);
}

static int in_order(const void *a, const void *b)
{
    const struct progress_of_request *left = a;
    const struct progress_of_request *right = b;
    int orders[] = {ORDER(left->state < STATE_PREFILL, right->state < STATE_PREFILL),
                    ORDER(request_began(&left->request), request_began(&right->request)),
                    ORDER(left->request.number, right->request.number)};
    return first_order(orders, COUNT_OF(orders));
}

requests_in_flight trace_progress(const struct trace *trace)
{
    const struct reader *reader = trace->reader;
    requests_in_flight all = {0};
    for (uint32_t slot = 1; slot < reader->inference->slots.count; slot++) {
        const struct open_request *open = request_in(reader, slot);
        if (open && !open->is_told)
            *vector_push(&all) = progress_of(reader, open);
    }
    add_waiting(reader, &all);
    vector_sort(&all, in_order);
    return all;
}
