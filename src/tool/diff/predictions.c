/* Gathers each request's samples of logits. */
#include "tool/diff/predictions.h"

#include <math.h>

enum {
    MAX_REQUESTS = 1 << 16,
    MAX_PREDICTIONS = 1 << 18, /* 400 MB */
    MAX_TEXTS = 1 << 20
};

static const struct logit_sample *sample_in(const struct logit_sample_event *event)
{
    struct logit_sample *sample = NEW(struct logit_sample);
    if (event->best.count == 0 || !(event->total >= 1) || !(event->threshold > 0))
        return sample;
    sample->best = (int32_t)event->best.items[0];
    sample->total = event->total;
    sample->threshold = (float)fmin(event->threshold, INT32_MAX);
    sample->count = MIN(MIN(event->gaps.count, event->logits.count), (size_t)LOGIT_SAMPLE_SIZE);
    uint32_t token = 0;
    for (size_t i = 0; i < sample->count; i++) {
        token += (uint32_t)event->gaps.items[i];
        sample->tokens[i] = (int32_t)token;
        sample->logits[i] = event->logits.items[i];
    }
    return sample;
}

static void add_prediction(struct predictions *predictions, size_t request,
                           const struct logit_sample_event *event)
{
    if (predictions->count == MAX_PREDICTIONS || request >= MAX_REQUESTS) {
        predictions->left_out++;
        return;
    }
    predictions->count++;
    /* To compute a position again, as after a rejected draft, undoes all from there on. */
    prediction_list *list = vector_at(&predictions->by_request, request);
    uint32_t position = (uint32_t)event->position;
    while (list->count > 0 && list->items[list->count - 1].position >= position)
        list->count--;
    *vector_push(list) = (struct prediction){position, event->count, sample_in(event)};
}

static void add_text(struct predictions *predictions, size_t request, struct list id,
                     struct text text)
{
    if (id.count == 0 || predictions->texts.count == MAX_TEXTS)
        return;
    int64_t key[] = {(int64_t)request, id.items[0]};
    if (map_number_of(&predictions->tokens, key) == predictions->texts.count)
        *vector_push(&predictions->texts) = text_copy(text);
}

static void on_kind(void *state, const struct track *track, const struct event *event)
{
    struct predictions *predictions = state;
    const union event_fields *fields = event->fields;
    if (!event->request || event->request->place.is_left_out)
        return;
    size_t request = event->request->number;
    if (event->kind == EVENT_LOGIT_SAMPLE)
        add_prediction(predictions, request, &fields->logit_sample);
    else if (event->kind == EVENT_TOKEN_TEXT)
        add_text(predictions, request, fields->token_text.id, fields->token_text.text);
    else if (predictions->count > 0)
        add_text(predictions, request, fields->decoded.id, fields->decoded.text);
}

struct predictions *predictions_begin(struct trace *trace)
{
    static const enum event_kind kinds[] = {EVENT_LOGIT_SAMPLE, EVENT_TOKEN_TEXT, EVENT_DECODED, 0};
    struct predictions *predictions = NEW(struct predictions);
    trace_observe(trace, (struct observer){predictions, .on_kind = on_kind, .kinds = kinds});
    return predictions;
}

prediction_list predictions_of(const struct predictions *predictions, size_t request)
{
    return request < predictions->by_request.count ? predictions->by_request.items[request]
                                                   : (prediction_list){0};
}

const struct text *token_text_in(const struct predictions *predictions, size_t request,
                                 int64_t token)
{
    int64_t key[] = {(int64_t)request, token};
    int64_t number = map_find(&predictions->tokens, (struct text){(const char *)key, sizeof key});
    return number < 0 ? NULL : &predictions->texts.items[number];
}
