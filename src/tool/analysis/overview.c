/* Adds up what heads every report, for the whole run and for each model. */
#include "tool/analysis/overview.h"

struct overview *overview_of_model(struct overview *whole, uint16_t model)
{
    if (!*vector_at(&whole->by_model, model)) {
        struct overview *own = NEW(struct overview);
        *own = (struct overview){whole->trace, whole->query};
        whole->by_model.items[model] = own;
    }
    return whole->by_model.items[model];
}

static void add_stage(struct overview *overview, const struct track *track, const struct span *span,
                      bool is_untimed)
{
    if (span->kind == SPAN_BATCH)
        overview->phases[phase_of_work(span)].node_ns += track_pass(track)->node_ns;
    if (!span->finished)
        return;
    struct phase_totals *totals = &overview->phases[span->place.phase];
    if (span->stage != STAGE_NONE)
        totals->stage_ns[span->stage] += span_running(span);
    if (span->stage == STAGE_WAIT) {
        totals->batch_ns += span->duration;
        totals->off_cpu_ns += span->off_cpu;
        totals->untimed_ns += is_untimed ? span_running(span) : 0;
    }
    if (span->stage == STAGE_GRAPH ||
        (span->kind == SPAN_SPLIT && !track_is_in_stage(track, STAGE_GRAPH)))
        totals->graph_ns += span_running(span);
    overview->builds += span->stage == STAGE_BUILD;
}

static void on_stage(void *state, const struct track *track, const struct span *span)
{
    struct overview *whole = state;
    bool counts = span->finished && !span->place.is_left_out;
    if (counts && span->stage == STAGE_LOAD && !track_is_in_stage(track, STAGE_LOAD))
        whole->load_ns += span->duration;
    if (counts && span->place.phase == PHASE_WARMUP &&
        (span->kind == SPAN_BATCH || span->stage == STAGE_WAIT))
        whole->warmup_ns += span->duration;
    if (!query_covers(whole->query, span->place))
        return;
    if (span->finished && span->kind == SPAN_SPLIT)
        *vector_at(&whole->is_backend, span->subject) = true;
    bool is_untimed = *vector_at(&whole->is_untimed_by_context, span->place.context);
    add_stage(whole, track, span, is_untimed);
    add_stage(overview_of_model(whole, span->place.model), track, span, is_untimed);
}

static void add_node_time(struct overview *whole, struct place place, uint64_t ns)
{
    if (!query_covers(whole->query, place))
        return;
    whole->phases[place.phase].node_ns += ns;
    overview_of_model(whole, place.model)->phases[place.phase].node_ns += ns;
}

/* Those of a pass count when it ends, since only then is it known whether it failed. */
static void on_node(void *state, const struct track *track, const struct span *span)
{
    if (span->finished && !track_pass(track))
        add_node_time(state, span->place, span->duration);
}

static void on_execution(void *state, const struct execution *execution)
{
    if (execution->launch.is_queued && execution->duration > 0)
        add_node_time(state, execution->launch.place, execution->own_ns);
}

static void add_pass(struct overview *overview, const struct pass *pass, uint64_t ns,
                     uint64_t off_cpu_ns)
{
    struct phase_totals *totals = &overview->phases[pass->place.phase];
    totals->batches++;
    totals->batch_ns += ns;
    totals->off_cpu_ns += MIN(off_cpu_ns, ns);
    totals->untimed_batches += pass->is_untimed;
    totals->untimed_ns += pass->is_untimed ? ns - MIN(off_cpu_ns, ns) : 0;
    vector_each (part, &pass->parts) {
        uint64_t count = part->is_left_out ? 0 : part->count;
        totals->tokens += count;
        totals->untimed_tokens += pass->is_untimed ? count : 0;
        overview->prompt_tokens +=
            part->phase == PHASE_PREFILL && count ? count - part->starts_decoder : 0;
        if (pass->place.phase == PHASE_DECODE && !pass->is_helper && count > 1)
            overview->checked_tokens += count;
    }
}

/* Where an encoder reads the prompt, its decoder's figures for prompts include that. */
static void add_encoded_prompts(struct overview *whole, const struct pass *pass, uint64_t ns)
{
    vector_each (part, &pass->parts) {
        struct place place = pass->place;
        place.model = part->reads_for;
        if (!part->reads_for || part->is_left_out || !query_covers(whole->query, place))
            continue;
        struct overview *decoder = overview_of_model(whole, part->reads_for);
        decoder->prompt_tokens += part->count;
        decoder->encoder_ns += part == pass->parts.items ? ns : 0;
    }
}

static void on_batch(void *state, const struct track *track, const struct span *span)
{
    struct overview *whole = state;
    const struct pass *pass = track_pass(track);
    uint64_t ns = span->duration - MIN(pass->inner_ns, span->duration);
    *vector_at(&whole->is_untimed_by_context, pass->place.context) = pass->is_untimed;
    whole->first_runner = whole->first_runner ? whole->first_runner : track->serial + 1;
    whole->may_overlap |= whole->first_runner != track->serial + 1;
    if (pass->draft_ns && pass->served.phase == PHASE_DECODE &&
        query_covers(whole->query, pass->served)) {
        whole->draft_ns += pass->draft_ns;
        overview_of_model(whole, pass->served.model)->draft_ns += pass->draft_ns;
    }
    add_encoded_prompts(whole, pass, ns);
    if (!query_covers(whole->query, span->place))
        return;
    add_pass(whole, pass, ns, span->off_cpu);
    add_pass(overview_of_model(whole, span->place.model), pass, ns, span->off_cpu);
}

static void add_token(struct overview *overview, const struct token *token)
{
    overview->generated_tokens += token->is_sampled;
    overview->kept_tokens += token->is_from_draft && token->place.phase == PHASE_DECODE;
    if (token->latency >= 0 && !token->arrives_late)
        distribution_add(token->is_first ? &overview->first_token : &overview->latency,
                         (uint64_t)token->latency + token->waited);
}

static void on_token(void *state, const struct token *token)
{
    struct overview *whole = state;
    if (!query_covers(whole->query, token->place))
        return;
    add_token(whole, token);
    add_token(overview_of_model(whole, token->place.model), token);
}

static void keep_worst(struct worst *worst, int64_t ns, const struct request *request)
{
    if (ns > 0 && (uint64_t)ns > worst->ns)
        *worst = (struct worst){(uint64_t)ns, request->number};
}

static void add_times(struct overview *overview, const struct request *request)
{
    struct time_split split = request_split(request);
    uint64_t began = request_began(request);
    overview->first_began = overview->requests ? MIN(overview->first_began, began) : began;
    overview->last_end = MAX(overview->last_end, request->end);
    if (!request->account.is_running)
        distribution_add(&overview->total, split.total);
    if (request->account.arrival >= 0)
        distribution_add(&overview->queue, split.queue);
    if (request->arrives_late && split.first_token >= 0)
        distribution_add(&overview->first_token, (uint64_t)split.first_token);
    if (split.per_token > 0)
        distribution_add(&overview->per_token, (uint64_t)split.per_token);
    keep_worst(&overview->first_token_worst, split.first_token, request);
    keep_worst(&overview->per_token_worst, split.per_token, request);
}

static void add_request(struct overview *overview, const struct request *request)
{
    add_times(overview, request);
    overview->failed += request->ending == ENDING_ERROR;
    overview->requests++;
    overview->cancelled += request->ending == ENDING_CANCELLED;
    if (request->first_token && overview->first_prompt == 0)
        overview->first_prompt = request_prompt_tokens(request);
}

static void on_request(void *state, const struct request *request)
{
    struct overview *whole = state;
    /* A request counts where it began. */
    struct place began = request->place;
    began.phase = PHASE_PREFILL;
    began.token = request->first_work;
    if (!query_covers(whole->query, began))
        return;
    add_request(whole, request);
    add_request(overview_of_model(whole, request->place.model), request);
}

static void on_logged_load(void *state, const struct track *track, const struct event *event)
{
    struct overview *whole = state;
    if (!selection_is_set(&whole->query->selection) && !whole->trace->history.folder)
        whole->logged_load_ns += event->fields->logged_load.duration_ns;
}

uint64_t overview_phase_ns(const struct overview *overview, enum phase phase)
{
    struct phase_totals totals = overview_in_all(overview, phase);
    return totals.batch_ns ? totals.batch_ns : phase_ns(&totals);
}

bool overview_has_no_tokens(const struct overview *overview)
{
    struct phase_totals prefill = overview_in_all(overview, PHASE_PREFILL);
    return prefill.batches > 0 && prefill.tokens + overview->generated_tokens == 0 &&
           overview_in_all(overview, PHASE_DECODE).batches == 0;
}

const char *overview_phase_name(const struct overview *overview, enum phase phase)
{
    return phase == PHASE_OTHER                                         ? "graphs"
           : phase == PHASE_PREFILL && overview_has_no_tokens(overview) ? "passes"
                                                                        : phase_name(phase);
}

struct overview *overview_begin(struct trace *trace, const struct query *query)
{
    struct overview *overview = NEW(struct overview);
    overview->trace = trace;
    overview->query = query;
    trace_observe(trace, (struct observer){overview, .on_stage = on_stage, .on_node = on_node,
                                           .on_batch = on_batch, .on_token = on_token,
                                           .on_request = on_request, .on_execution = on_execution});
    static const enum event_kind kinds[] = {EVENT_SUMS, 0};
    trace_observe(trace, (struct observer){overview, .on_kind = overview_on_sums, .kinds = kinds});
    static const enum event_kind loads[] = {EVENT_LOGGED_LOAD, 0};
    trace_observe(trace, (struct observer){overview, .on_kind = on_logged_load, .kinds = loads});
    return overview;
}
