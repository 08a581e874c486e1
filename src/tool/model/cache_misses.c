/* Decides whether a request computed again what an earlier one had, and why.
 * docs/prompt-cache.md states the same rules. */
#include <inttypes.h>

#include "tool/model/prompt_cache.h"

enum {
    /* Of the prompts that look alike at a glance, the latest so many are compared. */
    MOST_COMPARED = 4,
    /* Two values that take each other's place may begin alike for so many tokens. */
    SAME_PLACE = 16,
    /* A change is near the start if so many times as much follows it. */
    NEAR_START = 4,
    /* A person may edit one place twice. More often, it is a program. */
    MOST_EDITS = 2,
    /* A miss is at least one part in so many of what was computed. */
    LEAST_SHARE = 4,
    BYTES_BEFORE = 16,
    IDS_BEFORE = 1,
    IDS_SHOWN = 5
};

struct match {
    struct past_prompt *past; /* or NULL */
    size_t common;            /* tokens at the start */
};

struct trial {
    const struct reader *reader;
    struct prompt_cache *cache;
    const struct slot_cache *slot;
    const struct context_cache *context;
    const struct request *request;
    struct past_prompt *now;
    size_t cached;
    struct match held; /* by its own slot */
    struct match turn; /* the conversation that it goes on with */
};

/* The best so far, the best first. */
struct shortlist {
    struct past_prompt *items[MOST_COMPARED];
    unsigned scores[MOST_COMPARED];
};

static void shortlist_add(struct shortlist *list, struct past_prompt *past, unsigned score)
{
    size_t at = MOST_COMPARED;
    for (; at > 0; at--) {
        const struct past_prompt *other = list->items[at - 1];
        if (other && (list->scores[at - 1] > score ||
                      (list->scores[at - 1] == score && other->start > past->start)))
            break;
        if (at < MOST_COMPARED) {
            list->items[at] = list->items[at - 1];
            list->scores[at] = list->scores[at - 1];
        }
    }
    if (at < MOST_COMPARED) {
        list->items[at] = past;
        list->scores[at] = score;
    }
}

/* Requests that were in flight together could not have used each other's work. Nor could those of
 * two servers, unless one was loaded in the other's place. */
static bool came_before(const struct trial *trial, const struct past_prompt *past)
{
    const struct past_prompt *now = trial->now;
    if (past->model != now->model || past->is_hashed != now->is_hashed ||
        past->end > trial->slot->taken || past->start >= request_began(trial->request))
        return false;
    return past->context == now->context ||
           (past->is_served && now->is_served &&
            context_at(trial->reader, past->context)->idle_from <=
                slot_at(trial->reader, now->slot)->latest->process->load_began);
}

static struct match match_with(const struct trial *trial, struct past_prompt *past)
{
    return (struct match){past, common_start(symbols_of(trial->now), symbols_of(past))};
}

static bool begins_with(const struct trial *trial, size_t length, uint64_t stem)
{
    return length > 0 && length - LOOSE_END <= trial->now->length &&
           trial->cache->prepared.prefixes.items[length - LOOSE_END] == stem;
}

static bool goes_on_from(const struct trial *trial, struct match match)
{
    return match.common + LOOSE_END >= match.past->length &&
           trial->now->length > match.past->length + LOOSE_END;
}

/* A prompt is of an earlier one's conversation if it holds all of that, or of its turn before. To
 * share a system prompt is not enough. */
static bool is_same_conversation(const struct trial *trial, struct match match)
{
    const struct past_prompt *past = match.past;
    return match.common == past->length || goes_on_from(trial, match) ||
           (past->length_before > 0 && match.common + LOOSE_END >= past->length_before &&
            trial->now->length > past->length_before + LOOSE_END);
}

static void find_matches(struct trial *trial)
{
    const struct past_prompt *now = trial->now;
    struct shortlist turns = {0};
    struct shortlist held = {0};
    vector_each (past, &trial->cache->past) {
        bool is_held = slot_held(trial->slot, now->slot, now->context, past);
        bool is_whole = begins_with(trial, past->length, past->stem);
        bool is_turn = is_whole || begins_with(trial, past->length_before, past->stem_before);
        if (!(is_held || is_turn) || !came_before(trial, past))
            continue;
        if (is_held)
            shortlist_add(&held, past, is_whole);
        if (is_turn)
            shortlist_add(&turns, past, (unsigned)(is_whole ? past->length : past->length_before));
    }
    for (size_t i = 0; i < MOST_COMPARED && turns.items[i]; i++) {
        struct match match = match_with(trial, turns.items[i]);
        if (match.common > trial->turn.common && is_same_conversation(trial, match))
            trial->turn = match;
    }
    /* Saved prompts are told apart by their size alone. */
    if (held.items[0] && (!held.items[1] || held.scores[0] > held.scores[1]))
        trial->held = match_with(trial, held.items[0]);
}

static bool can_roll_back(const struct trial *trial)
{
    const struct limits *limits = &trial->request->account.limits;
    int64_t oldest = MAX(trial->slot->oldest, 0);
    return !limits->is_recurrent &&
           (limits->window <= 0 ||
            (trial->cached == 0 && trial->slot->oldest != UNKNOWN &&
             (uint64_t)oldest + (uint64_t)limits->window + 1 < trial->held.common));
}

/* Its slot held a start of its prompt, and nothing kept it from using that. */
static bool ignores_cache(const struct trial *trial)
{
    struct match held = trial->held;
    return trial->now->is_served && trial->cached == 0 && held.common > 0 &&
           (can_roll_back(trial) ||
            (held.past->has_checkpoint && held.common + LOOSE_END >= held.past->length));
}

static struct cache_miss miss_of(const struct trial *trial, enum miss_cause cause,
                                 struct match match)
{
    /* The last token is always computed, and so is its block. */
    size_t block = trial->slot->block;
    if (block > 0)
        match.common = MIN(match.common, trial->now->length - 1) / block * block;
    return (struct cache_miss){.cause = cause,
                               .earlier = match.past->request,
                               .evicted_by = UNKNOWN,
                               .position = trial->cached,
                               .tokens = match.common - MIN(match.common, trial->cached)};
}

static struct cache_miss eviction_of(const struct trial *trial)
{
    const struct past_prompt *past = trial->turn.past;
    /* It is still there, but another request is using it. */
    if (past->kept + LEAST_MISS > trial->turn.common)
        return (struct cache_miss){0};
    struct cache_miss miss = miss_of(trial,
                                     past->was_taken_as_alike    ? MISS_EVICTED_BY_ALIKE
                                     : trial->context->has_saved ? MISS_EVICTED_FROM_MEMORY
                                                                 : MISS_EVICTED,
                                     trial->turn);
    miss.evicted_by = past->evicted_by;
    return miss;
}

/* For tokens that have not changed, nor has anything before them. */
static struct cache_miss find_loss(const struct trial *trial)
{
    const struct past_prompt *past = trial->turn.past;
    const struct past_prompt *now = trial->now;
    bool is_ignored = ignores_cache(trial);
    struct cache_miss rollback = {0};
    if (now->is_served && trial->held.past && !is_ignored && !can_roll_back(trial))
        rollback = miss_of(trial, MISS_NO_ROLLBACK, trial->held);
    if (!past || (rollback.cause && trial->turn.common < trial->held.common + LEAST_MISS))
        return rollback;
    if (past->context != now->context)
        return miss_of(trial, MISS_RELOADED, trial->turn);
    /* A benchmark repeats one prompt with the cache off, and means to. */
    if (is_ignored || (!now->is_served && !trial->context->has_reused))
        return goes_on_from(trial, trial->turn) ? miss_of(trial, MISS_UNUSED, trial->turn)
                                                : rollback;
    if (!now->is_served)
        return miss_of(trial, MISS_EVICTED, trial->turn);
    if (past->slot != now->slot && past->left > trial->slot->taken)
        return miss_of(trial, MISS_OTHER_SLOT, trial->turn);
    return past == trial->held.past ? rollback : eviction_of(trial);
}

void snippet_set(struct snippet *snippet, struct text text)
{
    snippet->size = (uint8_t)text_prefix(text, sizeof snippet->bytes).size;
    if (snippet->size > 0)
        memcpy(snippet->bytes, text.bytes, snippet->size);
}

static void copy_snippet(struct snippet *snippet, struct text text, size_t from)
{
    snippet_set(snippet, text_after(text, from));
    snippet->is_at_start = from == 0;
    snippet->is_at_end = from + snippet->size == text.size;
}

static void list_ids(struct snippet *snippet, struct symbols_of_prompt ids, size_t position)
{
    size_t from = position - MIN(position, (size_t)IDS_BEFORE);
    size_t end = MIN(from + IDS_SHOWN, ids.count);
    string_builder words = {0};
    for (size_t at = from; at < end; at++)
        append_format(&words, "%s%" PRId32, at > from ? " " : "", ids.items[at]);
    snippet_set(snippet, built(&words));
    snippet->is_at_start = from == 0;
    snippet->is_at_end = end == ids.count;
    release(words.items);
}

static void show_change(struct cache_miss *miss, const struct past_prompt *now,
                        const struct past_prompt *past)
{
    size_t shorter = MIN(now->text.size, past->text.size);
    size_t at = 0;
    while (at < shorter && now->text.bytes[at] == past->text.bytes[at])
        at++;
    miss->shows_ids = at == shorter && !now->is_hashed;
    if (miss->shows_ids) {
        list_ids(&miss->now, symbols_of(now), miss->position);
        list_ids(&miss->before, symbols_of(past), miss->position);
    } else if (at < shorter) {
        at -= MIN(at, (size_t)BYTES_BEFORE);
        at = text_prefix(now->text, at).size;
        copy_snippet(&miss->now, now->text, at);
        copy_snippet(&miss->before, past->text, at);
    }
}

struct change {
    struct match match;
    struct overlap overlap;
};

/* The earlier prompt of which most comes again after a difference. */
static struct change find_change(const struct trial *trial)
{
    struct prepared_prompt *prepared = &trial->cache->prepared;
    struct shortlist list = {0};
    /* A difference from one prompt costs nothing where another has the same start. */
    size_t known = MAX(trial->cached, trial->turn.common);
    prompt_list_passages(prepared, known + 1);
    vector_each (past, &trial->cache->past) {
        /* Once the list holds the best there can be, only later ones can get on it. */
        if (list.scores[MOST_COMPARED - 1] == ANCHORS &&
            past->start < list.items[MOST_COMPARED - 1]->start)
            continue;
        unsigned score = 0;
        for (size_t i = 0; i < ANCHORS; i++)
            score += prompt_may_hold(prepared, past->anchors[i]);
        if (score > 0 && past->context == trial->now->context && came_before(trial, past))
            shortlist_add(&list, past, score);
    }
    struct change best = {0};
    for (size_t i = 0; i < MOST_COMPARED && list.items[i]; i++) {
        struct match match = match_with(trial, list.items[i]);
        size_t rest = match.past->length - match.common;
        if (match.common + SAME_PLACE < known ||
            rest < MAX(best.overlap.tokens + SAME_PLACE, (size_t)LEAST_MISS))
            continue;
        struct overlap overlap = prompt_overlap(prepared, symbols_of(match.past), match.common,
                                                trial->now->is_hashed ? HASHED_WINDOW - 1 : 0);
        if (overlap.tokens >= MAX(best.overlap.tokens + SAME_PLACE, (size_t)LEAST_MISS) &&
            2 * overlap.tokens >= rest)
            best = (struct change){match, overlap};
    }
    return best;
}

/* Whether a person may just have edited the last message. */
static bool is_edit(const struct past_prompt *now, struct change change)
{
    size_t position = change.match.common;
    size_t last_turn = change.match.past->length_before;
    if (change.overlap.goes_on || now->changes > MOST_EDITS)
        return false;
    return last_turn > 0 ? position + LOOSE_END >= last_turn
                         : position * NEAR_START > change.overlap.tokens;
}

static void follow_on(struct trial *trial, const struct past_prompt *past, bool is_next_turn)
{
    trial->now->length_before = is_next_turn ? past->length : past->length_before;
    trial->now->stem_before = is_next_turn ? past->stem : past->stem_before;
}

static struct cache_miss judge_change(struct trial *trial)
{
    struct past_prompt *now = trial->now;
    struct change change = find_change(trial);
    const struct past_prompt *past = change.match.past;
    if (!past)
        return (struct cache_miss){0};
    size_t position = change.match.common;
    bool is_same_place =
        MAX(position, past->changed_at) - MIN(position, past->changed_at) <= SAME_PLACE;
    now->changed_at = position;
    now->changes = 1 + (is_same_place ? past->changes : 0);
    if (is_edit(now, change))
        return (struct cache_miss){0};
    /* No other prompt can begin with the turn before, since that has changed too. */
    if (!trial->turn.past && change.overlap.goes_on) {
        now->length_before = MIN(position + change.overlap.tokens, now->length);
        now->stem_before = trial->cache->prepared.prefixes.items[now->length_before - LOOSE_END];
    }
    struct cache_miss miss = {.cause = MISS_CHANGED,
                              .earlier = past->request,
                              .evicted_by = UNKNOWN,
                              .position = position,
                              .tokens = change.overlap.tokens};
    show_change(&miss, now, past);
    return miss;
}

/* A program that neither serves clients nor ever reuses a prompt has no cache that could miss. */
static bool may_miss(const struct trial *trial)
{
    return trial->request->prompt_tokens >= LEAST_MISS &&
           (trial->now->is_served || trial->context->has_reused ||
            trial->request->account.arrival >= 0);
}

struct past_prompt *cache_miss_judge(const struct reader *reader, struct request *request,
                                     struct past_prompt *now)
{
    struct prompt_cache *cache = reader->inference->prompt_cache;
    struct trial trial = {
        reader,  cache, &cache->slots.items[now->slot], &cache->contexts.items[now->context],
        request, now,   request->cached_tokens};
    find_matches(&trial);
    struct past_prompt *before = trial.turn.past;
    if (before) {
        follow_on(&trial, before, goes_on_from(&trial, trial.turn));
        now->has_checkpoint |= before->has_checkpoint && trial.cached > 0;
    }
    if (may_miss(&trial)) {
        struct cache_miss loss = find_loss(&trial);
        struct cache_miss change =
            ignores_cache(&trial) ? (struct cache_miss){0} : judge_change(&trial);
        struct cache_miss miss = change.tokens > loss.tokens ? change : loss;
        miss.tokens = MIN(miss.tokens, request->prompt_tokens);
        miss.is_served = now->is_served;
        if (miss.tokens >= LEAST_MISS && miss.tokens * LEAST_SHARE >= request->prompt_tokens)
            request->account.cache_miss = miss;
    }
    /* One that another slot still holds may be of use to another client. */
    bool is_replaced = before && trial.turn.common + LOOSE_END >= before->length &&
                       (before->left != NEVER || !now->is_served);
    return is_replaced ? before : NULL;
}

uint64_t cache_miss_ns(const struct request *request)
{
    double share = (double)request->account.cache_miss.tokens /
                   (double)MAX(request->prompt_tokens, request->account.cache_miss.tokens);
    return request->account.cache_miss.cause
               ? (uint64_t)MIN((double)request_split(request).prefill * share, 0x1p63)
               : 0;
}

const char *miss_cause_name(enum miss_cause cause)
{
    static const char *const names[MISS_LIMIT] = {
        [MISS_CHANGED] = "changed prefix",   [MISS_EVICTED] = "evicted",
        [MISS_EVICTED_BY_ALIKE] = "evicted", [MISS_EVICTED_FROM_MEMORY] = "evicted",
        [MISS_OTHER_SLOT] = "other slot",    [MISS_NO_ROLLBACK] = "no rollback",
        [MISS_UNUSED] = "cache not used",    [MISS_RELOADED] = "reloaded",
    };
    return names[cause];
}
