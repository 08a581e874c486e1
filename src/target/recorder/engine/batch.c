/* Batches: which model computes, for which parts of which requests. */
#include "target/recorder/engine/checks.h"

static enum phase phase_of(const sonde_batch_part *part, const struct open_pass *pass)
{
    if (part->pass != SONDE_PASS_AUTO)
        return part->pass < PHASE_LIMIT ? (enum phase)part->pass : PHASE_OTHER;
    const struct turn *turn = part->request ? &part->request->turn : NULL;
    if (pass->is_helper)
        return turn && turn->has_sampled && pass->model->info.role != SONDE_ROLE_ENCODER
                   ? PHASE_DECODE
                   : PHASE_PREFILL;
    bool continues = turn && turn->has_sampled && part->count == 1 &&
                     (!part->tokens || part->tokens[0] == turn->last_token);
    return continues ? PHASE_DECODE : PHASE_PREFILL;
}

static void record_part(const sonde_batch_part *part, enum phase phase, int64_t position)
{
    const sonde_request *request = part->request;
    int64_t tokens[EVENT_MAX_LIST];
    /* A part without tokens, as for an image, still says whom the pass is for. */
    size_t end = MAX(part->count, (size_t)(request != NULL));
    for (size_t start = 0; start < end; start += COUNT_OF(tokens)) {
        size_t taken = MIN(part->count - start, COUNT_OF(tokens));
        for (size_t i = 0; part->tokens && i < taken; i++)
            tokens[i] = part->tokens[start + i];
        EMIT(SEQUENCE, sequence, 0, request ? request->sequence : 0, phase,
             position < 0 ? UNKNOWN : position + (int64_t)start, taken,
             {tokens, part->tokens ? taken : 0},
             phase != PHASE_WARMUP ? request_number(request) : UNKNOWN,
             request ? request->model->number : 0);
    }
}

static void begin_part(const sonde_batch_part *part, const struct open_pass *pass, bool is_recorded)
{
    sonde_request *request = part->request;
    enum phase phase = phase_of(part, pass);
    int64_t position = part->position;
    if (request && pass->is_helper) {
        request_enter_helper_pass(request, phase);
        position = position < 0 && pass->model->info.role != SONDE_ROLE_ENCODER ? request->position
                                                                                : position;
    } else if (request) {
        position = request_enter_pass(part, phase, pass->serial);
    }
    if (!is_recorded)
        return;
    record_part(part, phase, position);
    if (phase == PHASE_WARMUP)
        return;
    if (request && phase == PHASE_PREFILL && !pass->is_helper)
        detail_note_prompt(request, part->count);
    values_add_part(part, position);
    if (request && part->tokens && !pass->is_helper) {
        struct whereabouts at =
            whereabouts_of(request, phase == PHASE_PREFILL ? STEP_TOKENIZE : STEP_EMBED);
        check_tokens(&at, part->tokens, part->count);
        if (phase == PHASE_PREFILL && position == 0)
            check_beginning(&at, part->tokens, part->count);
    }
}

static sonde_model *inner_model;
static THREAD_LOCAL uint32_t last_warm_up; /* its serial */

static void describe_inner_model(void)
{
    OWN_WORK();
    inner_model = sonde_model_new(
        &(sonde_model_info){sizeof(sonde_model_info), "inner pass", .role = SONDE_ROLE_ENCODER});
}

/* A pass inside another, for the same request or for none, is of a model that was not described. */
static struct open_pass describe_pass(sonde_model *model, const sonde_batch_part *parts,
                                      size_t count)
{
    static atomic_uint last_serial;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    sonde_request *first = count > 0 ? parts->request : NULL;
    sonde_model *own = first ? first->model : NULL;
    const struct open_pass *outer = pass_at_hand();
    if (outer && (!model || model == own) && (first ? pass_is_open(first->turn.pass) : !model)) {
        pthread_once(&once, describe_inner_model);
        model = inner_model;
    }
    bool is_helper = model && model != own;
    return (struct open_pass){
        .model = is_helper ? model : own,
        .request = !first && outer && is_helper ? outer->request
                   : count == 1                 ? first
                                                : NULL,
        .serial = atomic_fetch_add_explicit(&last_serial, 1, memory_order_relaxed) % UINT32_MAX + 1,
        .is_helper = is_helper,
    };
}

void sonde_batch_begin_on(sonde_model *model, const sonde_batch_part *parts, size_t count)
{
    static sonde_site names[PHASE_LIMIT] = {{"batch"}, {"warm-up"}, {"prefill"}, {"decode"}};
    count = parts ? count : 0;
    struct open_pass pass = describe_pass(model, parts, count);
    bool is_nested = pass_at_hand() != NULL;
    bool is_recorded = pass_push(pass);
    if (!pass_is_open(pass.serial))
        return;

    /* A batch in which any request reads a prompt takes as long as a prefill, and so is one. */
    enum phase phase = count > 0        ? phase_of(parts, &pass)
                       : pass.is_helper ? PHASE_PREFILL
                                        : PHASE_OTHER;
    uint64_t tokens = 0;
    for (size_t i = 0; i < count; i++) {
        phase = phase_of(&parts[i], &pass) == PHASE_PREFILL ? PHASE_PREFILL : phase;
        tokens += parts[i].count;
        request_take(parts[i].request);
    }
    if (phase == PHASE_WARMUP)
        last_warm_up = pass.serial;
    values_begin_batch(phase,
                       !pass.model || pass.model->info.role != SONDE_ROLE_ENCODER ||
                           pass.model->reads_tokens,
                       pass.request);
    if (is_recorded) {
        enum pass_detail detail = detail_begin_pass(pass.model, phase, is_nested);
        if (detail != DETAIL_NONE)
            recorder_usage_begin();
        EMIT(BATCH, batch, recorder_site_id(&names[phase]), pass.model ? pass.model->number : 0,
             phase, tokens, recorder_model_id(pass.model), pass.is_helper, detail);
        if (phase != PHASE_WARMUP)
            recorder_work_begins(phase == PHASE_PREFILL);
    }
    for (size_t i = 0; i < count; i++)
        begin_part(&parts[i], &pass, is_recorded);
}

void sonde_batch_begin_parts(const sonde_batch_part *parts, size_t count)
{
    sonde_batch_begin_on(NULL, parts, count);
}

void sonde_batch_begin(sonde_request *request, const int32_t *tokens, size_t count)
{
    sonde_batch_begin_on(NULL, &(sonde_batch_part){request, tokens, count, UNKNOWN}, 1);
}

void recorder_batch_end_at(uint64_t ticks, int status)
{
    struct open_pass pass;
    if (pass_pop(&pass)) {
        if (recorder_wants_detail())
            recorder_usage_end_at(ticks);
        recorder_emit_at(ticks, EVENT_BATCH_END, 0, &(struct batch_end_event){status});
        recorder_work_ends();
        detail_end_pass();
    }
    if (!pass.serial)
        return;
    if (status != 0 && pass.model)
        pass.model->failed_passes[pass.serial % FAILED_PASSES_KEPT] = pass.serial;
    values_end_batch();
}

void sonde_batch_end(int status)
{
    recorder_batch_end_at(0, status);
}

uint32_t recorder_model_at_work(void)
{
    const struct open_pass *pass = pass_at_hand();
    return pass ? recorder_model_id(pass->model) : 0;
}

const char *recorder_model_file_at_work(uint64_t *loaded_unix_ns)
{
    const struct open_pass *pass = pass_at_hand();
    if (!pass || !pass->model)
        return NULL;
    *loaded_unix_ns = pass->model->loaded_unix_ns;
    return pass->model->file;
}

void recorder_model_reads_tokens(sonde_model *model)
{
    if (model)
        model->reads_tokens = true;
}

bool recorder_is_warming_up(void)
{
    return last_warm_up && pass_is_open(last_warm_up);
}
