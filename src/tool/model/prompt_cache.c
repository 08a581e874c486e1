/* Remembers the latest prompts, and follows what a server's caches still hold of each. */
#include "tool/model/prompt_cache.h"

/* When there is no room, the prompt that is longest past is forgotten. */
enum {
    MOST_PROMPTS = 128,
    MOST_BYTES = 32 << 20
};

static struct prompt_cache *cache_of(const struct reader *reader)
{
    struct inference *inference = reader->inference;
    if (!inference->prompt_cache)
        inference->prompt_cache = NEW(struct prompt_cache);
    return inference->prompt_cache;
}

static size_t bytes_of(const struct past_prompt *past)
{
    return past->symbols.capacity * sizeof *past->symbols.items + past->text.size;
}

static void forget(struct prompt_cache *cache, struct past_prompt *past)
{
    cache->bytes -= bytes_of(past);
    release(past->symbols.items);
    release((char *)past->text.bytes);
    *past = cache->past.items[--cache->past.count];
}

static void make_room(struct prompt_cache *cache)
{
    while (cache->past.count > MOST_PROMPTS || cache->bytes > MOST_BYTES) {
        struct past_prompt *oldest = cache->past.items;
        vector_each (past, &cache->past)
            oldest = past->start < oldest->start ? past : oldest;
        forget(cache, oldest);
    }
}

void prompt_cache_take(struct reader *reader, uint32_t number, uint64_t time)
{
    struct prompt_cache *cache = cache_of(reader);
    struct slot_cache *slot = vector_at(&cache->slots, number);
    if (slot->taken)
        return;
    slot->taken = MAX(time, 1);
    slot->oldest = UNKNOWN;
    vector_each (past, &cache->past) {
        if (past->slot == number)
            past->left = MIN(past->left, slot->taken);
    }
}

static void empty(struct prompt_cache *cache, uint32_t number, uint64_t time, bool is_replaced)
{
    vector_each (past, &cache->past) {
        if (past->slot != number)
            continue;
        past->left = MIN(past->left, time);
        past->awaits_evictor |= is_replaced && past->kept >= LEAST_MISS;
        past->kept = 0;
    }
}

static void save(const struct reader *reader, uint32_t number, int64_t bytes)
{
    struct prompt_cache *cache = cache_of(reader);
    vector_at(&cache->contexts, slot_at(reader, number)->context)->has_saved = true;
    vector_each (past, &cache->past) {
        if (past->slot == number && past->left == NEVER)
            past->saved_bytes = bytes;
    }
}

/* llama-server saves and restores a whole slot while it is free, and a checkpoint while it is not.
 */
void prompt_cache_follow(struct reader *reader, const struct track *track, uint32_t number,
                         const struct slot_event *event)
{
    struct prompt_cache *cache = cache_of(reader);
    struct slot_cache *slot = vector_at(&cache->slots, number);
    /* A program that does not say when it takes a slot empties it for its next request. */
    bool is_for_next = !track->process->serving || (slot->taken && !slot->is_judged);
    if (event->change == SLOT_TAKEN) {
        prompt_cache_take(reader, number, track->now);
    } else if (event->change == SLOT_RELEASED) {
        *slot = (struct slot_cache){0};
    } else if (event->change == SLOT_CLEARED && is_for_next) {
        slot->oldest = event->amount;
    } else if (event->change == SLOT_CLEARED) {
        empty(cache, number, track->now, false);
    } else if (event->change == SLOT_SAVED && slot->taken) {
        slot->has_checkpoint = true;
    } else if (event->change == SLOT_SAVED) {
        save(reader, number, event->amount);
    } else if (event->change == SLOT_RESTORED && slot->taken) {
        slot->was_rolled_back = true;
    } else if (event->change == SLOT_RESTORED) {
        empty(cache, number, track->now, true);
        slot->restored_bytes = event->amount;
    } else if (event->change == SLOT_CACHE_BLOCK && event->amount > 0) {
        slot->block = (size_t)event->amount;
        vector_at(&cache->contexts, slot_at(reader, number)->context)->has_reused = true;
    } else if (event->change == SLOT_CACHE_BLOCK) {
        slot->is_judged = true;
    }
}

/* All that followed the request's cached tokens is gone from its slot. */
static void overwrite(struct prompt_cache *cache, const struct open_request *open)
{
    size_t cached = open->request.cached_tokens;
    vector_each (past, &cache->past) {
        if (past->slot != open->slot)
            continue;
        bool is_cut = past->kept >= cached + LEAST_MISS;
        if ((is_cut || past->awaits_evictor) && past->evicted_by < 0) {
            past->evicted_by = (int64_t)open->request.number;
            past->was_taken_as_alike = is_cut && !past->saved_bytes && 2 * cached >= past->length;
        }
        past->kept = MIN(past->kept, cached);
    }
}

static bool is_as_sent(const struct open_request *open)
{
    const struct request *request = &open->request;
    if (open->sent.count != request->prompt_end)
        return false;
    for (size_t at = 0; !open->is_sent_hashed && at < open->sent.count; at++) {
        bool was_computed = at >= request->cached_tokens && at < request->ids.count;
        int32_t id = was_computed ? request->ids.items[at] : UNKNOWN;
        if (open->sent.items[at] == UNKNOWN || (id != UNKNOWN && id != open->sent.items[at]))
            return false;
    }
    return true;
}

/* The prompt that its cached tokens are from, or NULL if there is doubt. */
static const struct past_prompt *source_of(const struct reader *reader,
                                           const struct open_request *open)
{
    const struct prompt_cache *cache = cache_of(reader);
    const struct slot_cache *slot = &cache->slots.items[open->slot];
    size_t cached = open->request.cached_tokens;
    const struct past_prompt *source = NULL;
    if (!slot->restored_bytes && !slot->was_rolled_back && !open->keeps_cache)
        return NULL;
    vector_each (past, &cache->past) {
        if (!slot_held(slot, open->slot, open->request.place.context, past))
            continue;
        if (past->is_hashed || past->symbols.count < cached ||
            (source &&
             memcmp(source->symbols.items, past->symbols.items, cached * sizeof(int32_t)) != 0))
            return NULL;
        source = past;
    }
    return source;
}

/* Returns false unless every token is known. An image's are known only from a text. */
static bool take_symbols(const struct reader *reader, struct open_request *open,
                         struct past_prompt *now)
{
    const struct request *request = &open->request;
    if (is_as_sent(open)) {
        now->symbols = open->sent;
        now->is_hashed = open->is_sent_hashed;
        now->text =
            request->prompt_text.count ? text_copy(built(&request->prompt_text)) : now->text;
        open->sent = (token_ids){0};
        return true;
    }
    if (request->ids.count < now->length)
        return false;
    const struct past_prompt *source =
        request->ids.items[0] == UNKNOWN ? source_of(reader, open) : NULL;
    size_t restored = source ? MIN(request->cached_tokens, now->length) : 0;
    for (size_t at = restored; at < now->length; at++) {
        if (request->ids.items[at] == UNKNOWN)
            return false;
    }
    vector_at(&now->symbols, now->length - 1);
    memcpy(now->symbols.items, request->ids.items, now->length * sizeof(int32_t));
    if (source)
        memcpy(now->symbols.items, source->symbols.items, restored * sizeof(int32_t));
    return true;
}

static void fingerprint(struct prepared_prompt *prepared, struct past_prompt *now)
{
    size_t end = now->length - LOOSE_END;
    const size_t back[ANCHORS] = {0, MIN(end / 8, (size_t)LEAST_MISS), end / 4, end / 2};
    prompt_prepare(prepared, symbols_of(now));
    now->stem = prepared->prefixes.items[end];
    for (size_t i = 0; i < ANCHORS; i++)
        now->anchors[i] = prompt_passage(prepared, end - back[i]);
}

static void judge(struct reader *reader, struct open_request *open, bool is_complete)
{
    struct prompt_cache *cache = cache_of(reader);
    struct request *request = &open->request;
    struct slot_cache *slot = vector_at(&cache->slots, open->slot);
    struct context_cache *context = vector_at(&cache->contexts, request->place.context);
    if (slot->is_judged || !request->has_prompt || request->shares_prompt)
        return;
    slot->is_judged = true;
    context->has_reused |= request->cached_tokens > 0;
    struct past_prompt now = {
        .request = request->number,
        .model = request->place.model,
        .context = request->place.context,
        .slot = open->slot,
        .is_served = open->process->has_clients || open->process->serving,
        .start = request->start,
        .end = NEVER,
        .length = request->prompt_end,
        .left = NEVER,
        .kept = request->prompt_end,
        .evicted_by = UNKNOWN,
        .has_checkpoint = slot->has_checkpoint,
    };
    bool is_known = is_complete && now.length >= LEAST_MISS && take_symbols(reader, open, &now);
    if (is_known) {
        fingerprint(&cache->prepared, &now);
        struct past_prompt *before = cache_miss_judge(reader, request, &now);
        if (before)
            forget(cache, before);
    }
    overwrite(cache, open);
    if (!is_known)
        return;
    cache->bytes += bytes_of(&now);
    *vector_push(&cache->past) = now;
    make_room(cache);
}

void prompt_cache_judge(struct reader *reader, struct open_request *open)
{
    judge(reader, open, true);
}

/* Without a text, the next turn's cached tokens are known only from here. */
static void add_answer(struct prompt_cache *cache, struct past_prompt *past, const token_ids *ids)
{
    cache->bytes -= bytes_of(past);
    for (size_t at = past->length; at < ids->count && ids->items[at] != UNKNOWN; at++)
        *vector_push(&past->symbols) = ids->items[at];
    cache->bytes += bytes_of(past);
}

void prompt_cache_end(struct reader *reader, struct open_request *open)
{
    struct prompt_cache *cache = cache_of(reader);
    const struct request *request = &open->request;
    judge(reader, open, request->decodes > 0);
    cache->slots.items[open->slot] = (struct slot_cache){0};
    vector_each (past, &cache->past) {
        if (past->request != request->number)
            continue;
        past->end = request->end;
        /* What a context shift leaves is no longer the prompt. */
        if (request->account.lost_tokens > 0)
            forget(cache, past);
        else if (!past->is_hashed && past->text.size == 0)
            add_answer(cache, past, &request->ids);
        break;
    }
    make_room(cache);
}
