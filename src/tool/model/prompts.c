/* Pairs tokenized texts with the requests that read them.
 *
 * An engine says which request a text is for. llama.cpp does not, and it tokenizes templates and
 * stop words too, so there the tokens must match. */
#include "tool/model/inference.h"

enum {
    MAX_WAITING = 1024,
    MAX_PROMPT = 1 << 20, /* bytes, and tokens */
    /* A chat may put the end of the last answer before a new turn's text. */
    MOST_TOKENS_BEFORE = 4,
    MOST_MARKS = 4 /* BOS, EOS, a separator and EOS */
};

static void drop(struct reader *reader, const struct track *track, struct prompt *prompt,
                 const struct request *request)
{
    struct inference *inference = reader->inference;
    NOTIFY(reader, on_prompt, track, prompt->number, request);
    release(prompt->ids.items);
    release(prompt->hashes.items);
    release(prompt->text.items);
    struct prompt *end = inference->prompts.items + --inference->prompts.count;
    memmove(prompt, prompt + 1, (size_t)(end - prompt) * sizeof *prompt);
}

void prompt_begin(struct reader *reader, struct track *track, uint32_t slot)
{
    struct inference *inference = reader->inference;
    if (inference->prompts.count == MAX_WAITING)
        drop(reader, track, inference->prompts.items, NULL);
    track->prompt = ++inference->prompt_numbers;
    *vector_push(&inference->prompts) = (struct prompt){track->prompt, track->process->id.number,
                                                        slot, client_of_track(reader, track)};
}

void prompt_add(struct reader *reader, const struct track *track, uint32_t slot,
                const struct tokenized_event *event)
{
    struct prompt *prompt = NULL;
    for (size_t at = reader->inference->prompts.count; !prompt && at-- > 0;) {
        if (reader->inference->prompts.items[at].number == track->prompt)
            prompt = &reader->inference->prompts.items[at];
    }
    if (!prompt)
        return;
    prompt->slot = slot ? slot : prompt->slot;
    prompt->count += (uint64_t)(event->count >= 0 ? event->count : (int64_t)event->tokens.count);
    append(&prompt->text, text_prefix(event->text, MAX_PROMPT - prompt->text.count));
    size_t count = MIN(event->tokens.count, MAX_PROMPT - prompt->ids.count);
    int32_t *added = token_ids_extend(&prompt->ids, count);
    for (size_t i = 0; i < count; i++)
        added[i] = (int32_t)event->tokens.items[i];
    count = MIN(event->hashes.count, MAX_PROMPT - prompt->hashes.count);
    added = token_ids_extend(&prompt->hashes, count);
    for (size_t i = 0; i < count; i++)
        added[i] = event->hashes.items[i];
    if (!prompt->client)
        return;
    prompt->client->longest_text = MAX(prompt->client->longest_text, prompt->count);
    prompt->client->queued = track->now;
}

void prompts_forget(struct reader *reader, const struct client *client)
{
    for (size_t at = reader->inference->prompts.count; at-- > 0;) {
        if (reader->inference->prompts.items[at].client == client)
            drop(reader, NULL, &reader->inference->prompts.items[at], NULL);
    }
}

enum fit {
    FIT_NONE,
    FIT_SO_FAR, /* the text goes on */
    FIT_WHOLE
};

/* If the text began at position `start`. Under --no-text only lengths are known. */
static enum fit fit_at(const struct prompt *prompt, const struct request *request, uint64_t start)
{
    if (prompt->count == 0 || request->prompt_end <= start ||
        request->prompt_end - start > prompt->count)
        return FIT_NONE;
    for (uint64_t at = MIN(request->prompt_end, request->ids.count); at-- > start;) {
        int32_t id = request->ids.items[at];
        if (id != UNKNOWN && at - start < prompt->ids.count && id != prompt->ids.items[at - start])
            return FIT_NONE;
    }
    return request->prompt_end - start == prompt->count ? FIT_WHOLE : FIT_SO_FAR;
}

/* A text is a whole prompt, of which a server may have the start cached, or a chat's next turn. */
static enum fit fit_of(const struct prompt *prompt, const struct request *request, uint64_t *start)
{
    *start = 0;
    enum fit best = fit_at(prompt, request, 0);
    if (prompt->client)
        return client_may_own(prompt->client, request) ? best : FIT_NONE;
    for (uint64_t before = 0; best != FIT_WHOLE && before <= MOST_TOKENS_BEFORE; before++) {
        uint64_t at = request->cached_tokens + before;
        enum fit fit = (request->has_ids && request->cached_tokens > 0) || before == 0
                           ? fit_at(prompt, request, at)
                           : FIT_NONE;
        *start = fit > best ? at : *start;
        best = MAX(best, fit);
    }
    /* After --prompt-cache, llama-completion computes the last cached token again, one further on.
     */
    if (best == FIT_NONE && request->has_ids && request->cached_tokens > 1 &&
        request->ids.count > 0 && request->ids.items[0] == UNKNOWN)
        best = fit_at(prompt, request, 1);
    return best;
}

static void tie(struct reader *reader, struct client *client, struct open_request *open)
{
    if (!client)
        return;
    client->is_known_by_prompt = true;
    client_tie(reader, client, open);
}

/* Pieces that were tokenized apart are not kept. */
static void keep_as_sent(struct open_request *open, struct prompt *prompt)
{
    release(open->sent.items);
    open->sent = (token_ids){0};
    if (open->has_prompt_text)
        return;
    open->is_sent_hashed = prompt->hashes.count > 0;
    token_ids *symbols = open->is_sent_hashed ? &prompt->hashes : &prompt->ids;
    open->sent = *symbols;
    *symbols = (token_ids){0};
}

/* Of two texts of one length, whether the tokens that are known of a request fit both. */
static bool fits_both(const struct request *request, const token_ids *one, const token_ids *other)
{
    for (size_t at = 0; at < MIN(one->count, other->count); at++) {
        if (one->items[at] != other->items[at] &&
            (at >= request->ids.count || request->ids.items[at] != UNKNOWN))
            return false;
    }
    return true;
}

/* Texts that differ only where a cache was restored cannot be told apart either. */
static void look_for_twins(struct inference *inference, const struct request *request,
                           const struct prompt *taken)
{
    inference->has_twin_texts |= inference->texts_taken++ > 0 &&
                                 taken->count == inference->last_text_length &&
                                 fits_both(request, &taken->ids, &inference->last_text);
    inference->last_text_length = taken->count;
    token_ids_copy(&inference->last_text, &taken->ids);
    vector_each (other, &inference->prompts)
        inference->has_twin_texts |= other->client && other->client != taken->client &&
                                     other->count == taken->count &&
                                     fits_both(request, &taken->ids, &other->ids);
}

static void take(struct reader *reader, const struct track *track, struct open_request *open,
                 struct prompt *prompt, uint64_t start)
{
    struct request *request = &open->request;
    if (prompt->client && may_have_unread_clients(reader))
        look_for_twins(reader->inference, request, prompt);
    open->prompt_length = MAX(open->prompt_length, start) + prompt->count;
    append(&request->prompt_text,
           text_prefix(built(&prompt->text), MAX_PROMPT - request->prompt_text.count));
    for (size_t at = 0; start == 0 && at < MIN(request->ids.count, prompt->ids.count); at++) {
        /* Those below 0 only tell one image from another. */
        if (request->ids.items[at] == UNKNOWN && prompt->ids.items[at] >= 0)
            request->ids.items[at] = prompt->ids.items[at];
    }
    keep_as_sent(open, prompt);
    open->has_prompt_text = true;
    tie(reader, prompt->client, open);
    drop(reader, track, prompt, request);
}

/* A server may also tokenize the start of a prompt, to end a pass there. */
static bool has_longer_text(const struct reader *reader, const struct client *client,
                            const struct request *request)
{
    vector_each (prompt, &reader->inference->prompts) {
        if (prompt->client == client && fit_at(prompt, request, 0) == FIT_SO_FAR)
            return true;
    }
    return false;
}

/* Of two texts that both fit whole. A server gives its slots to clients in the order in which they
 * came; elsewhere a text that nothing has read is likelier to be an old one. */
static bool is_likelier(const struct reader *reader, const struct open_request *open,
                        const struct prompt *prompt, const struct prompt *earlier)
{
    if (!prompt->client || !earlier->client)
        return prompt->client || (!earlier->client && prompt->count >= earlier->count);
    long place = (long)slot_place_in_queue(reader, prompt->client->process, open->slot);
    return labs((long)client_place_in_queue(reader, prompt->client) - place) <
           labs((long)client_place_in_queue(reader, earlier->client) - place);
}

/* Prompts may share a beginning, so one that goes on is taken only if no other fits. */
static void take_by_tokens(struct reader *reader, const struct track *track,
                           struct open_request *open)
{
    struct prompt *best = NULL;
    enum fit best_fit = FIT_NONE;
    uint64_t best_start = 0;
    size_t fitting = 0;
    vector_each (prompt, &reader->inference->prompts) {
        uint64_t start = 0;
        bool is_free = !prompt->slot && prompt->process == open->request.process.number;
        enum fit fit = is_free ? fit_of(prompt, &open->request, &start) : FIT_NONE;
        if (fit == FIT_WHOLE && prompt->client &&
            has_longer_text(reader, prompt->client, &open->request))
            fit = FIT_SO_FAR;
        fitting += fit != FIT_NONE;
        if (fit > best_fit || (fit == FIT_WHOLE && is_likelier(reader, open, prompt, best))) {
            best = prompt;
            best_fit = fit;
            best_start = start;
        }
    }
    if (best && (best_fit == FIT_WHOLE || fitting == 1))
        take(reader, track, open, best, best_start);
}

/* Whether the request has these tokens within a few positions of `*at`, which it then moves past
 * them. Under --no-text there is nothing to compare. */
static bool holds_next(const struct request *request, const struct prompt *piece, uint64_t *at)
{
    size_t size = piece->ids.count * sizeof *piece->ids.items;
    for (uint64_t from = *at; size > 0 && from + piece->ids.count <= request->ids.count; from++) {
        if (from > *at + MOST_MARKS)
            break;
        if (memcmp(request->ids.items + from, piece->ids.items, size) == 0) {
            *at = from + piece->ids.count;
            return true;
        }
    }
    return size == 0;
}

/* To rerank, a server tokenizes the query and a document in turn, and puts marks around them. */
static bool is_pair_of(const struct request *request, const struct prompt *query,
                       const struct prompt *document)
{
    uint64_t at = 0;
    return request->prompt_end - query->count - document->count <= MOST_MARKS &&
           holds_next(request, query, &at) && holds_next(request, document, &at);
}

static struct prompt *next_text_of_client(const struct reader *reader, struct prompt *prompt)
{
    struct prompt *end = reader->inference->prompts.items + reader->inference->prompts.count;
    for (struct prompt *next = prompt + 1; next < end; next++) {
        if (next->client == prompt->client)
            return next;
    }
    return NULL;
}

/* Lengths alone are too weak a sign if they fit two clients. */
static void take_pair(struct reader *reader, const struct track *track, struct open_request *open)
{
    struct prompt *best = NULL;
    vector_each (query, &reader->inference->prompts) {
        bool is_open = query->client && query->client->wants_ranks &&
                       client_may_own(query->client, &open->request);
        const struct prompt *document = is_open ? next_text_of_client(reader, query) : NULL;
        if (!document || !is_pair_of(&open->request, query, document))
            continue;
        if (best && best->client != query->client && !open->request.has_ids)
            return;
        if (!best || (best->client != query->client && is_likelier(reader, open, query, best)))
            best = query;
    }
    if (!best)
        return;
    /* The document moves up when the query is dropped. */
    struct prompt *document = next_text_of_client(reader, best) - 1;
    take(reader, track, open, best, 1);
    append(&open->request.prompt_text, text_of("\n"));
    take(reader, track, open, document, 1);
}

void prompt_claim_encoded(struct reader *reader, const struct track *track,
                          struct open_request *open, uint64_t count)
{
    struct prompt *latest = NULL;
    vector_each (prompt, &reader->inference->prompts) {
        if (!prompt->slot && prompt->process == open->request.process.number &&
            prompt->count == count)
            latest = prompt;
    }
    if (latest && !open->has_prompt_text)
        take(reader, track, open, latest, 1);
}

void prompt_claim(struct reader *reader, const struct track *track, struct open_request *open)
{
    struct inference *inference = reader->inference;
    for (size_t i = 0; i < inference->prompts.count; i++) {
        struct prompt *prompt = &inference->prompts.items[i];
        if (prompt->slot != open->slot)
            continue;
        bool is_whole = fit_at(prompt, &open->request, 0) != FIT_NONE;
        take(reader, track, open, prompt, is_whole ? 0 : open->request.cached_tokens);
        i--;
    }
    if (!open->has_prompt_text)
        take_pair(reader, track, open);
    if (!open->has_prompt_text)
        take_by_tokens(reader, track, open);
}

int64_t prompt_length(const struct reader *reader, const struct open_request *open)
{
    const struct prompt *longest = NULL;
    if (open->has_prompt_text)
        return open->prompt_length >= open->request.prompt_end ? (int64_t)open->prompt_length
                                                               : UNKNOWN;
    vector_each (prompt, &reader->inference->prompts) {
        uint64_t start = 0;
        if (!prompt->client || fit_of(prompt, &open->request, &start) == FIT_NONE)
            continue;
        if (longest && longest->client != prompt->client && longest->count != prompt->count)
            return UNKNOWN;
        longest = !longest || prompt->count > longest->count ? prompt : longest;
    }
    return longest ? (int64_t)longest->count : UNKNOWN;
}

void prompt_find_client(struct reader *reader, struct open_request *open)
{
    if (open->has_sought_client)
        return;
    /* Only a request that has ended early has read less than its whole prompt. */
    enum fit wanted = open->request.ending == ENDING_CANCELLED ? FIT_SO_FAR : FIT_WHOLE;
    const struct prompt *best = NULL;
    vector_each (prompt, &reader->inference->prompts) {
        uint64_t start = 0;
        if (prompt->client && fit_of(prompt, &open->request, &start) >= wanted &&
            (!best || is_likelier(reader, open, prompt, best)))
            best = prompt;
    }
    tie(reader, best ? best->client : NULL, open);
    client_seek(reader, open);
}
