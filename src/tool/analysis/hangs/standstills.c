/* Decides which standstills are hangs.
 *
 * One in which the process is stopped, or asleep with nobody working for it, is a hang from the
 * recorder's limit on. In any other, a long computation looks the same as a spin or a lost GPU. So
 * it is a hang only once it has lasted far longer than its work should, and is none if that ends.
 */
#include "tool/analysis/hangs/standstills.h"

/* Times the model's slowest pass so far, token for token. A longer context or a machine under load
 * stays well within that. */
static const double MOST_SLOWDOWN = 10;

/* With nothing to go by. A large model on a small CPU takes seconds for one node, and minutes for
 * the pass of a long prompt. */
static const uint64_t LONGEST_NODE_NS = 60000000000;
static const uint64_t LONGEST_PASS_NS = 600000000000;

enum {
    MOST_KEPT = 64,
    MOST_THREADS = 1024
};

static struct hang *open_in(const struct hangs *hangs, uint64_t process)
{
    vector_each (hang, &hangs->open) {
        if (hang->process.number == process)
            return hang;
    }
    return NULL;
}

static void on_stage(void *state, const struct track *track, const struct span *span)
{
    struct hangs *hangs = state;
    if (span->kind != SPAN_BATCH && span->stage != STAGE_WAIT)
        return;
    struct hang *hang = open_in(hangs, track->process->id.number);
    /* The recorder's word on that comes later, and may be lost. */
    if (hang && span->finished && hang->outcome == OUTCOME_OPEN) {
        hang->outcome = span->has_failed ? OUTCOME_FAILED : OUTCOME_WENT_ON;
        hang->until = track->now;
    }
    if (!span->finished || span->has_failed)
        return;
    struct pace *pace = vector_at(&hangs->paces, span->place.model);
    uint64_t tokens = pace->queued;
    pace->queued = 0;
    if (span->kind == SPAN_BATCH && track_pass(track)) {
        pace->queued = tokens;
        tokens = 0;
        vector_each (part, &track_pass(track)->parts)
            tokens += part->count;
        pace->queued += tokens;
    }
    if (tokens > 0 && !(hang && hang->is_certain))
        pace->slowest_ns = MAX(pace->slowest_ns, (double)span_running(span) / (double)tokens);
}

static void on_token(void *state, const struct token *token)
{
    vector_at(&((struct hangs *)state)->paces, token->place.model)->queued = 0;
}

/* A device may still be at the passes before. An encoder's tokens do not say how much it does. */
static int64_t expected_ns(struct hangs *hangs, const struct standing *standing)
{
    const struct pace *pace = vector_at(&hangs->paces, standing->place.model);
    bool is_in_work = standing->is_in_pass || standing->span;
    if (!is_in_work || pace->slowest_ns <= 0 ||
        role_of(trace_model(hangs->trace, standing->place.model)) == MODEL_ENCODER)
        return UNKNOWN;
    double tokens = (double)standing->tokens + (double)pace->queued;
    return (int64_t)MIN(pace->slowest_ns * MAX(tokens, 1), 0x1p58);
}

static void judge(struct hangs *hangs, struct hang *hang)
{
    const struct standing *standing = &hang->standing;
    bool is_asleep = hang->event.state == STANDSTILL_ASLEEP && !standing->is_on_device;
    hang->is_certain |=
        hang->event.state == STANDSTILL_STOPPED || (is_asleep && !standing->is_loading);
    hang->expected_ns = expected_ns(hangs, standing);
    bool may_be_long = standing->is_on_device || (standing->is_in_pass && !standing->node);
    hang->allowed_ns = standing->is_loading ? UINT64_MAX
                       : hang->expected_ns >= 0
                           ? (uint64_t)(MOST_SLOWDOWN * (double)hang->expected_ns)
                       : may_be_long ? LONGEST_PASS_NS
                                     : LONGEST_NODE_NS;
}

uint64_t hang_ns(const struct hangs *hangs, const struct hang *hang)
{
    uint64_t until = hang->until ? hang->until : hangs->trace->duration;
    return until - MIN(hang->since, until);
}

static bool is_hang(const struct hangs *hangs, const struct hang *hang)
{
    return hang->is_certain ||
           (hang->outcome != OUTCOME_WENT_ON && hang_ns(hangs, hang) > hang->allowed_ns);
}

static bool is_worse(const struct hangs *hangs, const struct hang *hang, const struct hang *other)
{
    return hang->outcome != other->outcome ? hang->outcome < other->outcome
                                           : hang_ns(hangs, hang) > hang_ns(hangs, other);
}

static void forget_threads(struct hang *hang)
{
    vector_each (thread, &hang->threads)
        release_texts(EVENT_THREAD_STATE, thread);
    release(hang->threads.items);
    memset(&hang->threads, 0, sizeof hang->threads);
}

static void keep(struct hangs *hangs, struct hang hang)
{
    hangs->past_count++;
    *vector_push(&hangs->past) = hang;
    if (hangs->past.count <= MOST_KEPT)
        return;
    struct hang *least = hangs->past.items;
    vector_each (other, &hangs->past)
        least = is_worse(hangs, least, other) ? other : least;
    forget_threads(least);
    *least = hangs->past.items[--hangs->past.count];
}

static void close_standstill(struct hangs *hangs, struct hang *hang, enum outcome outcome,
                             uint64_t until)
{
    hang->outcome = hang->outcome == OUTCOME_OPEN ? outcome : hang->outcome;
    hang->until = MAX(hang->until ? MIN(hang->until, until) : until, 1);
    if (is_hang(hangs, hang))
        keep(hangs, *hang);
    else
        forget_threads(hang);
    *hang = hangs->open.items[--hangs->open.count];
}

static void follow_standstill(struct hangs *hangs, const struct track *track,
                              const struct event *event)
{
    const struct standstill_event *told = &event->fields->standstill;
    struct hang *hang = open_in(hangs, track->process->id.number);
    uint64_t then = track->now - MIN(ticks_to_ns(told->age, event->tick_length), track->now);
    if (told->state == STANDSTILL_OVER || told->state == STANDSTILL_ABANDONED) {
        if (hang)
            close_standstill(hangs, hang,
                             told->state == STANDSTILL_OVER ? OUTCOME_WENT_ON : OUTCOME_ABANDONED,
                             then);
        return;
    }
    if (hang && hang->until) {
        close_standstill(hangs, hang, hang->outcome, hang->until);
        hang = NULL;
    }
    if (told->state >= STANDSTILL_LIMIT || (!hang && hangs->open.count == MOST_KEPT))
        return;
    hang = hang ? hang : vector_push(&hangs->open);
    forget_threads(hang);
    *hang = (struct hang){track->process->id, *told,
                          trace_standing(hangs->trace, track->process, told->tid),
                          .is_certain = hang->is_certain, .since = then};
    judge(hangs, hang);
}

/* A snapshot ends its processes, though they run on. */
static bool is_snapshot(const struct trace *trace)
{
    vector_each (notice, &trace->notices) {
        if (text_equal(notice->code, text_of("snapshot")))
            return true;
    }
    return false;
}

static void on_kind(void *state, const struct track *track, const struct event *event)
{
    struct hangs *hangs = state;
    struct hang *hang = open_in(hangs, track->process->id.number);
    if (event->kind == EVENT_STANDSTILL) {
        follow_standstill(hangs, track, event);
    } else if (hang && event->kind == EVENT_PROCESS_END) {
        close_standstill(hangs, hang, is_snapshot(hangs->trace) ? OUTCOME_OPEN : OUTCOME_DIED,
                         track->now);
    } else if (hang && hang->threads.count < MOST_THREADS) {
        struct thread_state_event thread = event->fields->thread_state;
        keep_texts(EVENT_THREAD_STATE, &thread);
        *vector_push(&hang->threads) = thread;
    }
}

/* The events of a process end without its end if the recorder was killed, and other runs may
 * follow. */
static void on_track_end(void *state, const struct track *track)
{
    struct hang *hang = track->thread == 0 ? open_in(state, track->process->id.number) : NULL;
    if (hang)
        close_standstill(state, hang, OUTCOME_OPEN, track->now);
}

struct hangs *hangs_begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_STANDSTILL, EVENT_THREAD_STATE, EVENT_PROCESS_END,
                                            0};
    struct hangs *hangs = NEW(struct hangs);
    hangs->trace = analysis->trace;
    trace_observe(analysis->trace,
                  (struct observer){hangs, .on_stage = on_stage, .on_kind = on_kind, .kinds = kinds,
                                    .on_track_end = on_track_end, .on_token = on_token});
    return hangs;
}

const struct hang *hangs_worst(const struct hangs *hangs, uint64_t *count)
{
    const struct hang *worst = NULL;
    *count = hangs->past_count;
    vector_each (hang, &hangs->past)
        worst = !worst || is_worse(hangs, hang, worst) ? hang : worst;
    vector_each (hang, &hangs->open) {
        if (!is_hang(hangs, hang))
            continue;
        ++*count;
        worst = !worst || is_worse(hangs, hang, worst) ? hang : worst;
    }
    return worst;
}

bool hangs_go_on(const struct hangs *hangs)
{
    uint64_t count = 0;
    const struct hang *worst = hangs_worst(hangs, &count);
    return worst && !worst->until;
}

bool hangs_go_on_in(const struct hangs *hangs, uint64_t process)
{
    const struct hang *hang = open_in(hangs, process);
    return hang && is_hang(hangs, hang);
}

static uint64_t overlap(const struct hangs *hangs, const struct hang *hang, uint64_t from,
                        uint64_t until)
{
    until = MIN(until, hang->since + hang_ns(hangs, hang));
    return until - MIN(MAX(from, hang->since), until);
}

uint64_t hangs_overlap(const struct hangs *hangs, uint64_t process, uint64_t from, uint64_t until)
{
    if (!hangs)
        return 0;
    const struct hang *open = open_in(hangs, process);
    uint64_t ns = open && is_hang(hangs, open) ? overlap(hangs, open, from, until) : 0;
    vector_each (hang, &hangs->past)
        ns += hang->process.number == process ? overlap(hangs, hang, from, until) : 0;
    return ns;
}
