/* Under --logits and --tensors: a sample of each row of logits, and the text of tokens. */
#include "core/tensor/layout.h"
#include "core/tensor/logit_sample.h"
#include "target/recorder/engine/engine.h"

bool recorder_filters_allow_logits(void)
{
    if (!SONDE_RECORDING() || recorder_session()->omit_content)
        return false;
    return (recorder_session()->logits ||
            recorder_wish(LOGITS_TENSOR, NULL, UNKNOWN) & WISH_SKETCH) &&
           recorder_is_live();
}

static int32_t record_sample(const struct whereabouts *at, int64_t position,
                             const sonde_tensor *row)
{
    if (position < 0 || position > UINT32_MAX ||
        !row_is_wanted(&(struct row_place){.row.position = (uint32_t)position}))
        return UNKNOWN;
    struct logit_sample sample;
    sample_logits(row, (uint32_t)position, &sample);
    int64_t gaps[LOGIT_SAMPLE_SIZE];
    for (size_t i = 0; i < sample.count; i++)
        gaps[i] = sample.tokens[i] - (i > 0 ? sample.tokens[i - 1] : 0);
    bool has_best = sample.count > 0;
    EMIT_AT(at, LOGIT_SAMPLE, logit_sample, 0, context_of(at), sequence_of(at), (uint64_t)position,
            (uint64_t)row->shape[0], sample.total, sample.threshold,
            {&(int64_t){sample.best}, has_best}, {gaps, sample.count},
            {sample.logits, sample.count});
    return has_best ? sample.best : UNKNOWN;
}

int32_t recorder_sample_logits(sonde_request *request, int64_t position, const sonde_tensor *row)
{
    struct whereabouts at = whereabouts_of(request, STEP_LM_HEAD);
    return request && step_is_wanted(&at) ? record_sample(&at, position, row) : UNKNOWN;
}

/* How many of the last rows are those of consecutive tokens. Where the values lie on a device, a
 * stride of 0 makes the last row stand for all. */
static int64_t rows_by_token(const sonde_tensor *logits)
{
    if (logits->rank < 2)
        return 1;
    uint32_t axis = logits->rank - 2;
    bool repeats = logits->strides[axis] == 0 && logits->strides[axis + 1] != 0;
    return repeats || rows_in(logits) != (size_t)logits->shape[axis] ? 1 : logits->shape[axis];
}

void record_logit_samples(const struct whereabouts *at, int64_t position,
                          const sonde_tensor *logits)
{
    struct layout layout;
    if (!at->request || !at->request->turn.pass || !recorder_wants_logits() || logits->rank == 0 ||
        !layout_of(logits, &layout) || rows_in(logits) == 0 || logits->shape[logits->rank - 1] == 0)
        return;
    /* Where only some tokens have a row, nothing says which. */
    int64_t tokens = position + 1 - at->request->turn.part_position;
    for (int64_t back = rows_by_token(logits) >= tokens ? tokens : 1; back-- > 0;) {
        sonde_tensor row = row_at(logits, rows_in(logits) - 1 - (size_t)back);
        record_sample(at, position - back, &row);
    }
}

void recorder_token_text(sonde_request *request, int32_t token, struct text text)
{
    EMIT(TOKEN_TEXT, token_text, 0, request->model->number, request->sequence,
         {&(int64_t){token}, 1}, text);
}
