/* Where a request begins and ends. This is the one place that decides it. */
#include <errno.h>
#include <stdlib.h>

#include "core/ring/follow.h"
#include "target/recorder/engine/engine.h"
#include "target/recorder/pulse.h"
#include "target/recorder/thread.h"

static bool is_live(void)
{
    return SONDE_RECORDING() && recorder_is_live();
}

void request_take(sonde_request *request)
{
    if (!request || !SONDE_RECORDING() ||
        (request->thread == this_thread.number && request->thread))
        return;
    recorder_follow_others();
    request->thread = this_thread.number;
}

/* An engine that is not known to say when a request is over may be idle with one that is. */
static atomic_bool ends_what_arrives;

static void stop_awaiting(struct turn *turn)
{
    if (turn->is_awaited)
        pulse_request_is_done();
    turn->is_awaited = false;
}

void request_is_served(sonde_request *request)
{
    if (request && !ends_what_arrives)
        stop_awaiting(&request->turn);
}

static void begin_turn(sonde_request *request, const sonde_request *source, int64_t waited_ns)
{
    static atomic_uint last_number;
    request->turn.number = ++last_number;
    request->turn.logits_position = UNKNOWN;
    if (is_live()) {
        rank_from_environment();
        EMIT(REQUEST, request, 0, request->model->number, request->sequence,
             request_number(request), request->model->id, request->keeps_cache,
             source ? source->sequence : UNKNOWN, request->is_inferred, waited_ns);
        if (recorder_session()->slow_token_ns)
            request->turn.sampled_at = pulse_take_arrival(waited_ns);
    }
    request->keeps_cache = true;
}

void request_begin(sonde_request *request)
{
    if (request->turn.number == 0)
        begin_turn(request, NULL, UNKNOWN);
}

static bool has_failed(const sonde_request *request)
{
    uint32_t pass = request->turn.pass;
    return pass && request->model->failed_passes[pass % FAILED_PASSES_KEPT] == pass;
}

enum request_ending request_ending(const sonde_request *request)
{
    const struct turn *turn = &request->turn;
    if (has_failed(request))
        return ENDING_ERROR;
    bool wants_tokens = request->model->info.role == SONDE_ROLE_MAIN;
    return wants_tokens && turn->has_prompt && !turn->has_result && !turn->has_decoded
               ? ENDING_UNANSWERED
               : ENDING_UNKNOWN;
}

void request_end(sonde_request *request, enum request_ending ending)
{
    if (request->turn.number == 0)
        return;
    request_take(request);
    if (is_live())
        EMIT(REQUEST_END, request_end, 0, request->model->number, request->sequence,
             request_number(request), ending);
    stop_awaiting(&request->turn);
    request->turn = (struct turn){0};
}

void sonde_request_end(sonde_request *request, int ending)
{
    if (!request)
        return;
    if (request->turn.has_arrived)
        ends_what_arrives = true;
    bool is_known = ending >= SONDE_ENDED_STOP && ending <= SONDE_ENDED_ERROR;
    request_end(request, is_known ? (enum request_ending)ending : ENDING_UNKNOWN);
    request->position = 0;
}

void sonde_request_arrived(sonde_request *request, uint64_t waited_ns)
{
    if (!request)
        return;
    request_end(request, request_ending(request));
    request_take(request);
    request->position = 0;
    begin_turn(request, NULL, (int64_t)MIN(waited_ns, (uint64_t)INT64_MAX - 1));
    request->turn.has_arrived = true;
    request->turn.is_awaited = pulse_request_waits();
}

void recorder_slot_changed(sonde_request *request, enum slot_change change, int64_t amount)
{
    request_take(request);
    if (request && change == SLOT_PREEMPTED)
        request->turn.was_preempted = true;
    if (request && is_live())
        EMIT(SLOT, slot, 0, request->model->number, request->sequence, change, amount);
}

void recorder_slot_saved(sonde_request *request, const void *to, int64_t bytes)
{
    request_take(request);
    if (request && is_live())
        EMIT(SLOT, slot, 0, request->model->number, request->sequence, SLOT_SAVED, bytes,
             (uintptr_t)to);
}

void recorder_slot_started(uint64_t ticks, sonde_request *request)
{
    request_take(request);
    if (request && is_live())
        recorder_emit_at(
            ticks, EVENT_SLOT, 0,
            &(struct slot_event){request->model->number, request->sequence, SLOT_STARTED, UNKNOWN});
}

void sonde_request_truncated(sonde_request *request, uint64_t tokens)
{
    if (!request || tokens == 0)
        return;
    request_take(request);
    request_begin(request);
    recorder_slot_changed(request, SLOT_TRUNCATED, (int64_t)MIN(tokens, (uint64_t)INT32_MAX));
}

/* A prompt is another request's if it comes after decoding, or goes back over what was computed. */
static bool is_new_prompt(const sonde_request *request, int64_t position, bool is_retry)
{
    const struct turn *turn = &request->turn;
    if (turn->was_preempted)
        return false;
    return turn->has_decoded ||
           (turn->has_prompt && (position < request->position || (position == 0 && !is_retry)));
}

static void note_prompt(struct turn *turn, const sonde_batch_part *part, int64_t position,
                        bool is_retry)
{
    if (!turn->has_prompt || is_retry) {
        turn->prompt_start = position;
        turn->prompt_hash = 0;
    }
    turn->has_prompt = true;
    turn->prompt_end = position + (int64_t)part->count;
    for (size_t i = 0; part->tokens && SONDE_RECORDING() && i < part->count; i++)
        turn->prompt_hash += follow_token_hash((uint64_t)position + i, part->tokens[i]);
}

int64_t request_enter_pass(const sonde_batch_part *part, enum phase phase, uint32_t serial)
{
    sonde_request *request = part->request;
    struct turn *turn = &request->turn;
    /* A pass that failed has left nothing in the cache. */
    bool is_retry = has_failed(request);
    if (is_retry)
        request->position = turn->part_position;
    int64_t position = part->position < 0 ? request->position : part->position;
    if (phase == PHASE_PREFILL && is_new_prompt(request, position, is_retry))
        request_end(request, request_ending(request));
    request->position = position + (int64_t)part->count;
    if (phase == PHASE_WARMUP)
        return position;

    request_begin(request);
    request_is_served(request);
    if (phase == PHASE_PREFILL)
        note_prompt(turn, part, position, is_retry);
    turn->has_decoded |= phase == PHASE_DECODE;
    turn->part_position = turn->pass == serial ? turn->part_position : position;
    turn->pass = serial;
    /* The tokens of a draft are checked in turn. */
    turn->logits_position = phase == PHASE_DECODE ? turn->part_position : request->position - 1;
    return position;
}

void request_enter_helper_pass(sonde_request *request, enum phase phase)
{
    if (phase == PHASE_PREFILL && request->turn.has_decoded && !pass_is_open(request->turn.pass))
        request_end(request, request_ending(request));
    if (phase != PHASE_WARMUP)
        request_begin(request);
}

void recorder_request_share_prompt(sonde_request *request, const sonde_request *source)
{
    if (!request || !source)
        return;
    request_end(request, ENDING_UNKNOWN);
    request_take(request);
    begin_turn(request, source, UNKNOWN);
    struct turn *turn = &request->turn;
    turn->has_prompt = true;
    turn->prompt_start = source->turn.prompt_start;
    turn->prompt_hash = source->turn.prompt_hash;
    request->position = turn->prompt_end = source->turn.prompt_end;
}

void recorder_request_has_result(sonde_request *request)
{
    if (request)
        request->turn.has_result = true;
}

void recorder_request_cache_changed(sonde_request *request, bool was_shifted)
{
    if (!request)
        return;
    request->keeps_cache = false;
    request->position = was_shifted ? 0 : request->position;
}

void recorder_request_is_marked(sonde_request *request)
{
    if (request)
        request->is_inferred = false;
}

static sonde_request *make_request(sonde_model *model, int64_t sequence, bool is_inferred)
{
    int saved_errno = errno;
    sonde_request *request = model ? malloc(sizeof *request) : NULL;
    if (request)
        *request = (sonde_request){model, sequence, .is_inferred = is_inferred};
    errno = saved_errno;
    return request;
}

sonde_request *recorder_request_numbered(sonde_model *model, int64_t sequence)
{
    return make_request(model, sequence, true);
}

sonde_request *sonde_request_new(sonde_model *model)
{
    if (!model)
        return NULL;
    pthread_mutex_lock(&model->lock);
    sonde_request *request = model->spare;
    if (request) {
        model->spare = request->next_spare;
        *request = (sonde_request){model, request->sequence, .thread = request->thread};
    } else {
        request = make_request(model, model->sequences++, false);
    }
    pthread_mutex_unlock(&model->lock);
    return request;
}

void sonde_request_free(sonde_request *request)
{
    if (!request)
        return;
    request_end(request, request_ending(request));
    sonde_model *model = request->model;
    pthread_mutex_lock(&model->lock);
    request->next_spare = model->spare;
    model->spare = request;
    pthread_mutex_unlock(&model->lock);
}
