/* The replay, and the guessing of waits that no flow declares. */
#include "tool/analysis/causal/replay.h"

#include <math.h>

enum {
    ACTORS = 256, /* threads that are followed at once */
    DEEPEST = 64,
    FLOWS = 4096,
    LEAST_WAIT_NS = 20000,
    WAKE_NS = 200000 /* from one thread's call to another's running, at most */
};

/* One thread wakes another if that follows it twice as often as chance has it. The allowance lets a
 * single unlikely coincidence count. */
static const double COINCIDENCES = 2;
static const double ALLOWANCE = 0.9;
/* A thread is waited for as well if it finishes within this share of the waits. */
static const double COMPANY = 0.9;

/* A moment on a thread, and how much earlier it would have come. */
struct moment {
    uint64_t time;
    VECTOR(double) saved;
};

struct tie {
    double hits;
    double chance;
    double finishes;
};

struct actor {
    uint64_t thread;
    struct moment last;
    uint64_t last_close;
    uint64_t cycle; /* between that and the close before */
    bool has_ended;
    bool has_progress;
    bool is_covered;
    bool is_lockstep;
    bool is_in_leaf; /* no span has opened or closed within the innermost */
    size_t depth;
    uint16_t open[DEEPEST][2]; /* KIND_COVERED where an outer span is of that kind already */
    double waits;
    VECTOR(struct tie) ties; /* by the other's place */
};

struct flow {
    uint64_t key;
    struct moment sent;
};

struct replay {
    double speedup;
    size_t kinds;
    uint64_t first_time;
    VECTOR(struct actor) actors;
    size_t latest; /* to move */
    struct flow flows[FLOWS];
    struct moment ends[2]; /* of all threads, and of those with progress */
    struct replay_outcome outcome;
};

struct replay *replay_begin(double speedup)
{
    struct replay *replay = NEW(struct replay);
    replay->speedup = speedup;
    replay->kinds = KIND_COVERED + 1;
    return replay;
}

static double saved_at(const struct moment *moment, size_t kind)
{
    return kind < moment->saved.count ? moment->saved.items[kind] : 0;
}

static void copy_moment(struct moment *to, const struct moment *from)
{
    to->time = from->time;
    to->saved.count = 0;
    vector_each (saved, &from->saved)
        *vector_push(&to->saved) = *saved;
}

/* Makes `own` the later of the two, in the run and in each replay. */
static void join(const struct replay *replay, struct moment *own, const struct moment *other)
{
    uint64_t later = MAX(own->time, other->time);
    for (size_t kind = 0; kind < replay->kinds; kind++) {
        double saved = fmin((double)(later - own->time) + saved_at(own, kind),
                            (double)(later - other->time) + saved_at(other, kind));
        *vector_at(&own->saved, kind) = saved;
    }
    own->time = later;
}

static void retire(struct replay *replay, const struct actor *actor)
{
    for (size_t i = 0; i <= actor->has_progress; i++) {
        if (replay->ends[i].time == 0)
            copy_moment(&replay->ends[i], &actor->last);
        else
            join(replay, &replay->ends[i], &actor->last);
    }
    replay->outcome.has_progress |= actor->has_progress;
}

/* A new thread takes the place of the one that has been gone or silent longest. */
static size_t free_place(struct replay *replay)
{
    if (replay->actors.count < ACTORS)
        return (size_t)(vector_push(&replay->actors) - replay->actors.items);
    struct actor *oldest = replay->actors.items;
    vector_each (actor, &replay->actors) {
        if (actor->has_ended > oldest->has_ended ||
            (actor->has_ended == oldest->has_ended && actor->last.time < oldest->last.time))
            oldest = actor;
    }
    retire(replay, oldest);
    size_t place = (size_t)(oldest - replay->actors.items);
    vector_each (actor, &replay->actors)
        *vector_at(&actor->ties, place) = (struct tie){0};
    return place;
}

/* A new one is taken to be started by the thread that moved last. NULL for one that only ends. */
static struct actor *actor_for(struct replay *replay, const struct move *move)
{
    vector_each (actor, &replay->actors) {
        if (actor->thread == move->thread)
            return actor;
    }
    if (move->type == MOVE_END)
        return NULL;
    struct moment birth = {0};
    if (replay->outcome.threads++ > 0)
        copy_moment(&birth, &replay->actors.items[replay->latest].last);
    else
        replay->first_time = move->date.time;
    birth.time = move->date.time;
    size_t place = free_place(replay);
    struct actor *actor = &replay->actors.items[place];
    release(actor->last.saved.items);
    release(actor->ties.items);
    *actor = (struct actor){move->thread, birth, birth.time};
    return actor;
}

static bool is_woken_by(struct actor *actor, const struct actor *other, struct tie *tie,
                        uint64_t now)
{
    uint64_t window = MIN((now - actor->last.time) / 2, (uint64_t)WAKE_NS);
    bool is_hit = other->last_close + window >= now && other->cycle > 0;
    tie->hits += is_hit;
    if (other->cycle > 0 && (is_hit || !other->has_ended))
        tie->chance += fmin((double)window / (double)other->cycle, 1);
    /* A thread ends only once, so there is no history to ask: it was joined. */
    return is_hit && (other->has_ended || tie->hits >= COINCIDENCES * tie->chance + ALLOWANCE);
}

/* A pause outside the innermost spans that ends just after another thread's span was a wait. */
static void infer_wait(struct replay *replay, struct actor *actor, uint64_t now)
{
    uint64_t since = actor->last.time;
    if (replay->actors.count == 1 || actor->is_lockstep || now - since < LEAST_WAIT_NS)
        return;
    bool wakes[ACTORS] = {0};
    bool is_wait = false;
    vector_at(&actor->ties, replay->actors.count);
    for (size_t i = 0; i < replay->actors.count; i++) {
        const struct actor *other = &replay->actors.items[i];
        wakes[i] = other != actor && is_woken_by(actor, other, &actor->ties.items[i], now);
        is_wait |= wakes[i];
    }
    if (!is_wait)
        return;
    actor->waits++;
    replay->outcome.inferred_waits++;
    for (size_t i = 0; i < replay->actors.count; i++) {
        const struct actor *other = &replay->actors.items[i];
        bool has_finished = other != actor && other->last_close > since && !other->is_in_leaf;
        double finishes = actor->ties.items[i].finishes += has_finished;
        if (wakes[i] || (has_finished && (other->has_ended || finishes >= COMPANY * actor->waits)))
            join(replay, &actor->last, &other->last);
    }
}

static void run_until(struct replay *replay, struct actor *actor, uint64_t now)
{
    double ns = now > actor->last.time ? (double)(now - actor->last.time) : 0;
    actor->last.time = MAX(actor->last.time, now);
    if (!actor->is_covered || actor->depth == 0)
        return;
    double *saved = vector_at(&actor->last.saved, replay->kinds) - replay->kinds;
    saved[KIND_COVERED] += replay->speedup * ns;
    for (size_t level = 0; level < MIN(actor->depth, (size_t)DEEPEST); level++) {
        for (const uint16_t *kind = actor->open[level]; kind < actor->open[level] + 2; kind++) {
            saved[*kind] += *kind == KIND_COVERED ? 0 : replay->speedup * ns;
            replay->outcome.open_ns[*kind] += ns;
        }
    }
}

static void open_span(struct replay *replay, struct actor *actor, const struct move *move)
{
    for (size_t i = 0; i < 2 && actor->depth < DEEPEST; i++) {
        uint16_t kind = move->kinds[i];
        for (size_t level = 0; level < actor->depth; level++)
            kind = actor->open[level][0] == kind || actor->open[level][1] == kind ? KIND_COVERED
                                                                                  : kind;
        actor->open[actor->depth][i] = kind;
        replay->kinds = MAX(replay->kinds, (size_t)kind + 1);
    }
    actor->depth++;
    actor->is_in_leaf = true;
    actor->is_lockstep |= move->is_lockstep;
}

void replay_move(void *state, const void *item)
{
    struct replay *replay = state;
    const struct move *move = item;
    struct actor *actor = actor_for(replay, move);
    if (move->type == MOVE_END) {
        if (actor)
            actor->has_ended = true;
        return;
    }
    struct flow *flow = &replay->flows[move->flow % FLOWS];
    uint64_t now = MAX(move->date.time, actor->last.time);
    if (move->type == MOVE_RESUME) {
        run_until(replay, actor, now - MIN(move->off_cpu_ns, now));
        actor->last.time = now;
        return;
    }
    if (move->type == MOVE_RECEIVE && flow->key == move->flow && flow->sent.time > 0)
        join(replay, &actor->last, &flow->sent);
    else if (!actor->is_in_leaf || move->type == MOVE_OPEN)
        infer_wait(replay, actor, now);
    run_until(replay, actor, now);

    if (move->type == MOVE_OPEN) {
        open_span(replay, actor, move);
    } else if (move->type == MOVE_CLOSE) {
        actor->depth -= actor->depth > 0;
        actor->is_in_leaf = false;
        actor->cycle = MAX(now - actor->last_close, actor->cycle / 2);
        actor->last_close = now;
    } else if (move->type == MOVE_SEND) {
        flow->key = move->flow;
        copy_moment(&flow->sent, &actor->last);
    }
    actor->has_progress |= move->type == MOVE_PROGRESS;
    actor->is_covered = move->is_covered;
    replay->latest = (size_t)(actor - replay->actors.items);
}

/* The run is over when the last thread that makes progress is done; without any, the last of all.
 */
const struct replay_outcome *replay_finish(struct replay *replay)
{
    vector_each (actor, &replay->actors)
        retire(replay, actor);
    const struct moment *end = &replay->ends[replay->outcome.has_progress];
    replay->outcome.duration = end->time - MIN(replay->first_time, end->time);
    for (size_t kind = 0; kind < replay->kinds; kind++)
        replay->outcome.saved[kind] = saved_at(end, kind);
    return &replay->outcome;
}
