/* Samples and the events around them reach the file seconds apart, in either order. So both are
 * held, and the older half is settled whenever there are too many. */
#include "tool/model/samples.h"

#include "tool/model/inference.h"

enum {
    MOST_HELD = 1 << 18, /* samples, graphs and pieces of work, of all threads */
    MOST_THREADS = 1 << 12,
    RECENT_PROMPTS = 1 << 10
};

/* Far above any period, so that a forged file cannot make a sum overflow. */
static const uint64_t LONGEST_SAMPLE_NS = 1000000000;

struct interval {
    uint64_t start;
    uint64_t end;
};

struct thread_work {
    struct interval whole; /* with the time before it */
    uint64_t start;
    struct sample_place where;
    bool is_shared_before; /* that time may have been another request's */
};

struct held_sample {
    struct interval time; /* a moment */
    uint32_t frame;
    uint32_t ns;
};

/* Each list is in order of time. */
struct sampled_thread {
    uint64_t pid;
    VECTOR(struct thread_work) works;
    VECTOR(struct interval) graphs;
    VECTOR(struct held_sample) samples;
    bool has_worked;
    uint64_t known_from;    /* its events before that are missing, or have been settled */
    uint64_t free_from;     /* the end of its last work, or of a gap in its events */
    uint64_t request_began; /* the first since then, or 0 */
    int64_t last_token;
    bool shares_pass;
};

struct recent_prompt {
    uint64_t prompt;
    uint64_t thread[2];
    uint64_t time;
};

struct placing {
    struct samples *samples;
    const struct trace *trace;
    struct samples_sink sink;
    uint64_t sampled_from;
    struct map thread_keys;
    VECTOR(struct sampled_thread *) threads;
    size_t held;
    struct map selected_pids;
    VECTOR(uint64_t) context_free_from;
    struct recent_prompt prompts[RECENT_PROMPTS];
};

const char *sampled_phase_name(unsigned phase)
{
    return phase == SAMPLED_LOAD     ? "load"
           : phase == SAMPLED_CLIENT ? "clients"
                                     : phase_name((enum phase)phase);
}

/* Of items that begin with their interval: how many end before that time. */
#define count_before(vector, time) \
    count_ended((vector)->items, (vector)->count, sizeof *(vector)->items, time)

static size_t count_ended(const void *items, size_t count, size_t size, uint64_t time)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        if (((const struct interval *)((const char *)items + middle * size))->end < time)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

#define drop_first(vector, dropped)                                                \
    ((dropped) ? memmove((vector)->items, (vector)->items + (dropped),             \
                         ((vector)->count -= (dropped)) * sizeof *(vector)->items) \
               : NULL)

static struct thread_work *work_at(const struct sampled_thread *thread, uint64_t time)
{
    size_t at = count_before(&thread->works, time);
    return at < thread->works.count && thread->works.items[at].whole.start <= time
               ? &thread->works.items[at]
               : NULL;
}

static bool is_in_graph(const struct sampled_thread *thread, uint64_t time)
{
    size_t at = count_before(&thread->graphs, time);
    return at < thread->graphs.count && thread->graphs.items[at].start <= time;
}

static struct place place_outside(const struct placing *placing, uint64_t pid)
{
    const struct selection *selection = &placing->trace->selection;
    bool is_selected = !selection->process || map_holds_of(&placing->selected_pids, pid);
    return (struct place){.is_left_out =
                              !is_selected || selection->model || selection->requests.is_set,
                          .token = UNKNOWN};
}

static void tell_sample(const struct placing *placing, const struct sampled_thread *thread,
                        const struct held_sample *held)
{
    uint64_t time = held->time.start;
    if (time < thread->known_from || is_in_graph(thread, time))
        return;
    const struct thread_work *work = work_at(thread, time);
    struct stack_sample sample = {
        {PHASE_OTHER, place_outside(placing, thread->pid), UNKNOWN}, held->frame, held->ns};
    if (work) {
        sample.where = work->where;
        sample.is_between_calls = time < work->start;
        if (sample.is_between_calls && work->is_shared_before)
            sample.where.request = UNKNOWN;
    }
    placing->sink.on_sample(placing->sink.state, &sample);
}

static void settle_thread(const struct placing *placing, struct sampled_thread *thread,
                          uint64_t until)
{
    size_t samples = count_before(&thread->samples, until);
    for (size_t i = 0; i < samples; i++)
        tell_sample(placing, thread, &thread->samples.items[i]);
    size_t works = count_before(&thread->works, until);
    size_t graphs = count_before(&thread->graphs, until);
    drop_first(&thread->samples, samples);
    drop_first(&thread->works, works);
    drop_first(&thread->graphs, graphs);
}

static void settle_all(struct placing *placing)
{
    vector_each (each, &placing->threads) {
        struct sampled_thread *thread = *each;
        settle_thread(placing, thread, UINT64_MAX);
        release(thread->works.items);
        release(thread->graphs.items);
        release(thread->samples.items);
        release(thread);
    }
    map_clear(&placing->thread_keys);
    placing->threads.count = placing->held = 0;
}

static size_t count_held_from(const struct placing *placing, uint64_t time)
{
    size_t count = 0;
    vector_each (each, &placing->threads) {
        const struct sampled_thread *thread = *each;
        count += thread->works.count - count_before(&thread->works, time);
        count += thread->graphs.count - count_before(&thread->graphs, time);
        count += thread->samples.count - count_before(&thread->samples, time);
    }
    return count;
}

static void settle_older_half(struct placing *placing)
{
    uint64_t until = 0;
    for (uint64_t bit = 1ULL << 63; bit; bit /= 2)
        until |= count_held_from(placing, until | bit) > MOST_HELD / 2 ? bit : 0;
    until += until < UINT64_MAX;
    vector_each (thread, &placing->threads)
        settle_thread(placing, *thread, until);
    placing->held = count_held_from(placing, until);
}

/* With room for one more item. Valid until the next call. */
static struct sampled_thread *thread_of(struct placing *placing, uint64_t pid, uint64_t tid)
{
    uint64_t key[] = {pid, tid};
    if (placing->threads.count == MOST_THREADS && !map_holds_of(&placing->thread_keys, key))
        settle_all(placing);
    if (++placing->held > MOST_HELD)
        settle_older_half(placing);
    uint32_t number =
        map_number_again(&placing->thread_keys, (struct text){(char *)key, sizeof key});
    if (number == placing->threads.count) {
        struct sampled_thread *made = NEW(struct sampled_thread);
        *made = (struct sampled_thread){pid, .last_token = UNKNOWN};
        *vector_push(&placing->threads) = made;
    }
    return placing->threads.items[number];
}

static struct sampled_thread *thread_of_track(struct placing *placing, const struct track *track)
{
    return thread_of(placing, track->process->id.pid, track->tid);
}

/* It takes the place of those that it holds. */
static void add_graph(struct placing *placing, const struct track *track, const struct span *span)
{
    struct sampled_thread *thread = thread_of_track(placing, track);
    while (thread->graphs.count > 0 &&
           thread->graphs.items[thread->graphs.count - 1].start >= span->start)
        thread->graphs.count--;
    *vector_push(&thread->graphs) =
        (struct interval){span->start, span->start + span_elapsed(span)};
}

static void add_work(struct placing *placing, struct sampled_thread *thread,
                     struct thread_work work)
{
    /* Of a flight recorder's threads, it is not known what they did before their oldest event. */
    if (!thread->has_worked && placing->sampled_from > 0)
        thread->known_from = work.whole.start;
    thread->has_worked = true;
    if (thread->works.count > 0) {
        struct interval *last = &thread->works.items[thread->works.count - 1].whole;
        last->end = MIN(last->end, work.whole.start);
    }
    *vector_push(&thread->works) = work;
}

/* Of a pass. Returns whether one of its requests has been in a pass before. */
static bool describe_pass(const struct pass *pass, struct sampled_thread *thread,
                          struct thread_work *work)
{
    bool goes_on = pass->place.token != UNKNOWN && pass->place.token == thread->last_token;
    bool is_shared = false;
    vector_each (part, &pass->parts) {
        is_shared |= part->request != pass->parts.items->request;
        goes_on |= part->phase == PHASE_DECODE;
    }
    if (pass->parts.count > 0 && !is_shared)
        work->where.request = pass->parts.items->request;
    work->is_shared_before = thread->shares_pass;
    thread->shares_pass = is_shared;
    return goes_on;
}

static bool is_work(const struct span *span)
{
    return span->kind == SPAN_BATCH || span->stage == STAGE_SAMPLE || span->stage == STAGE_LOAD;
}

static void end_work(struct placing *placing, const struct track *track, const struct span *span)
{
    struct sampled_thread *thread = thread_of_track(placing, track);
    struct thread_work work = {
        {span->start, track->now},
        span->start,
        {span->stage == STAGE_LOAD ? SAMPLED_LOAD : span->place.phase, span->place, UNKNOWN},
        thread->shares_pass};
    bool goes_on = span->stage == STAGE_SAMPLE;
    if (span->kind == SPAN_BATCH) {
        goes_on = describe_pass(track_pass(track), thread, &work);
    } else if (goes_on) {
        const struct open_request *open = request_in(placing->trace->reader, track->sampling_slot);
        work.where.request = open ? (int64_t)open->request.number : UNKNOWN;
    }
    /* A request may move between threads. */
    uint64_t *context_free_from = vector_at(&placing->context_free_from, span->place.context);
    uint64_t from = goes_on ? thread->free_from : thread->request_began;
    bool is_inference = work.where.phase == PHASE_PREFILL || work.where.phase == PHASE_DECODE;
    if (from && is_inference)
        work.whole.start = MIN(MAX(from, *context_free_from), span->start);
    *context_free_from = thread->free_from = track->now;
    thread->request_began = 0;
    thread->last_token = span->place.token;
    add_work(placing, thread, work);
    if (is_inference && track->now > placing->sampled_from)
        placing->sink.on_elapsed(placing->sink.state, &work.where,
                                 track->now - MAX(work.whole.start, placing->sampled_from));
}

static void on_stage(void *state, const struct track *track, const struct span *span)
{
    struct placing *placing = state;
    if (!placing->samples->were_taken)
        return;
    if (span->kind == SPAN_SPLIT || span->stage == STAGE_GRAPH || span->stage == STAGE_WAIT)
        add_graph(placing, track, span);
    if (!is_work(span))
        return;
    vector_each (outer, &track->open) {
        if (is_work(outer))
            return;
    }
    end_work(placing, track, span);
}

static void on_node(void *state, const struct track *track, const struct span *span)
{
    struct placing *placing = state;
    if (placing->samples->were_taken &&
        (track->open.count == 0 || track->open.items[track->open.count - 1].kind != SPAN_SPLIT))
        add_graph(placing, track, span);
}

static void hold_sample(struct placing *placing, uint64_t now,
                        const struct stack_sample_event *event)
{
    struct sampled_thread *thread = thread_of(placing, event->pid, event->tid);
    uint64_t time = now - MIN(event->age_ns, now);
    struct held_sample sample = {{time, time},
                                 call_tree_frame(&placing->samples->calls, event->frame),
                                 (uint32_t)MIN(event->cpu_ns, LONGEST_SAMPLE_NS)};
    if (thread->samples.count > 0 &&
        thread->samples.items[thread->samples.count - 1].time.end > time)
        sample.time = thread->samples.items[thread->samples.count - 1].time;
    *vector_push(&thread->samples) = sample;
}

static void add_counts(struct placing *placing, uint64_t now,
                       const struct stack_sampling_event *event)
{
    struct stack_sampling_event *counts = &placing->samples->counts;
    counts->taken += event->taken;
    counts->lost += event->lost;
    counts->unsampled += event->unsampled;
    counts->has_kernel = event->has_kernel;
    if (event->reach_ns)
        placing->sampled_from = MAX(now - MIN(event->reach_ns, now), 1);
}

static void follow_thread(struct placing *placing, const struct track *track,
                          const struct event *event)
{
    struct sampled_thread *thread = thread_of_track(placing, track);
    struct thread_work *work = work_at(thread, track->now);
    bool has_client = work && work->where.phase == SAMPLED_CLIENT;
    if (event->kind == EVENT_GAP)
        thread->free_from = thread->request_began = 0;
    else if (event->kind == EVENT_REQUEST && !thread->request_began)
        thread->request_began = track->now;
    else if (event->kind == EVENT_ARRIVAL)
        add_work(placing, thread,
                 (struct thread_work){{track->now, UINT64_MAX - 1},
                                      track->now,
                                      {SAMPLED_CLIENT, track->outside, UNKNOWN}});
    else if (event->kind == EVENT_ANSWER && has_client)
        work->whole.end = track->now;
    else if (event->kind == EVENT_TOKENIZED && has_client)
        placing->prompts[event->prompt % RECENT_PROMPTS] =
            (struct recent_prompt){event->prompt, {thread->pid, track->tid}, track->now};
}

static void on_kind(void *state, const struct track *track, const struct event *event)
{
    struct placing *placing = state;
    placing->samples->were_taken |= event->kind == EVENT_STACK_SAMPLING ||
                                    event->kind == EVENT_STACK_FRAME ||
                                    event->kind == EVENT_STACK_SAMPLE;
    if (!placing->samples->were_taken)
        return;
    if (placing->trace->selection.process && !track->process->is_left_out)
        map_number_of(&placing->selected_pids, track->process->id.pid);
    if (event->kind == EVENT_STACK_SAMPLING)
        add_counts(placing, track->now, &event->fields->stack_sampling);
    else if (event->kind == EVENT_STACK_FRAME)
        call_tree_define(&placing->samples->calls, &event->fields->stack_frame);
    else if (event->kind == EVENT_STACK_SAMPLE)
        hold_sample(placing, track->now, &event->fields->stack_sample);
    else if (event->kind != EVENT_PROCESS)
        follow_thread(placing, track, event);
}

/* A client's time is for the request that reads its prompt. */
static void on_prompt(void *state, const struct track *track, uint64_t prompt,
                      const struct request *request)
{
    struct placing *placing = state;
    const struct recent_prompt *recent = &placing->prompts[prompt % RECENT_PROMPTS];
    if (!request || !prompt || recent->prompt != prompt)
        return;
    struct thread_work *work =
        work_at(thread_of(placing, recent->thread[0], recent->thread[1]), recent->time);
    if (!work || work->where.phase != SAMPLED_CLIENT)
        return;
    struct place *place = &work->where.place;
    bool is_first = !work->is_shared_before && work->where.request == UNKNOWN;
    work->is_shared_before = !is_first;
    work->where.request = is_first ? (int64_t)request->number : UNKNOWN;
    place->model = request->place.model;
    place->is_left_out &=
        request->place.is_left_out || !trace_holds_request(placing->trace, request->number);
}

struct samples *samples_begin(struct trace *trace, struct samples_sink sink)
{
    static const enum event_kind kinds[] = {
        EVENT_STACK_SAMPLING, EVENT_STACK_FRAME, EVENT_STACK_SAMPLE, EVENT_PROCESS,   EVENT_GAP,
        EVENT_REQUEST,        EVENT_ARRIVAL,     EVENT_ANSWER,       EVENT_TOKENIZED, 0};
    struct samples *samples = NEW(struct samples);
    struct placing *placing = samples->placing = NEW(struct placing);
    placing->samples = samples;
    placing->trace = trace;
    placing->sink = sink;
    call_tree_begin(&samples->calls);
    trace_observe(trace,
                  (struct observer){placing, .on_stage = on_stage, .on_node = on_node,
                                    .on_kind = on_kind, .kinds = kinds, .on_prompt = on_prompt});
    return samples;
}

void samples_finish(struct samples *samples)
{
    settle_all(samples->placing);
}
