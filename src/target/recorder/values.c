/* The filters of --tensors, and the events for one row. */
#include "target/recorder/values.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "core/tensor/sketch.h"
#include "target/recorder/process.h"

uint64_t recorder_next_pass(void)
{
    static _Atomic uint64_t last;
    return last++;
}

static bool matches(const char *patterns, const char *name, const char *weight)
{
    for (const char *at = patterns; at && *at; at += *at == ',') {
        char pattern[256];
        size_t size = strcspn(at, ",");
        *(char *)mempcpy(pattern, at, MIN(size, sizeof pattern - 1)) = '\0';
        if (fnmatch(pattern, name, 0) == 0 || (weight && fnmatch(pattern, weight, 0) == 0))
            return true;
        at += size;
    }
    return false;
}

unsigned recorder_wish(const char *name, const char *weight, int64_t layer)
{
    const struct session *session = recorder_session();
    const char *names = getenv(TENSOR_NAMES_VARIABLE);
    bool has_names = names && names[0];
    bool is_watch = session->tensors == TENSORS_WATCH;
    if (session->tensors == TENSORS_OFF || (uint64_t)(layer + 1) < session->first_layer ||
        (uint64_t)(layer + 1) > session->last_layer)
        return 0;
    /* Attention reads what earlier tokens left in the cache, and a filter of positions also leaves
     * out an encoder's rows. */
    bool from_the_start =
        session->first_layer == 0 && row_is_wanted(&(struct row_place){.wish = VALUES_NO_TOKEN});
    unsigned flags = !has_names && !is_watch && from_the_start ? VALUES_FOLLOW_ALL : 0;
    if (matches(getenv(DUMP_VARIABLE), name, weight))
        return WISH_SUMMARY | WISH_SKETCH | WISH_DUMP | flags;
    if ((has_names && !matches(names, name, weight)) ||
        (is_watch && !starts_with(name, "l_out") && strcmp(name, LOGITS_TENSOR) != 0))
        return 0;
    return WISH_SUMMARY | (is_watch ? 0 : WISH_SKETCH) | flags;
}

static void dump_row(const struct row_place *place, const sonde_tensor *values, size_t count)
{
    float part[EVENT_MAX_LIST];
    for (size_t first = 0; first < count; first += COUNT_OF(part))
        EMIT(DUMP, dump, place->node, place->pass, place->order, place->row.request,
             place->row.position, first, {part, row_values(values, first, part, COUNT_OF(part))});
}

void recorder_values(const struct row_place *place, const sonde_tensor *values)
{
    if (!row_is_wanted(place))
        return;
    struct row_summary row;
    summarize_row(values, &row);
    const float figures[FIGURE_LIMIT] = {row.min, row.max, row.mean, row.std, row.l2, row.unit};
    const int64_t not_finite[] = {(int64_t)row.nan_count, (int64_t)row.inf_count,
                                  (int64_t)row.neg_inf_count};
    bool has_sketch = row.has_sketch && place->wish & WISH_SKETCH;
    struct values_event event = {
        .pass = place->pass,
        .order = place->order,
        .request = place->row.request,
        .position = place->row.position,
        .flags = place->wish & (WISH_SUMMARY - 1),
        .count = row.count,
        .checksum = row.checksum,
        .figures = {figures, has_sketch ? FIGURE_LIMIT : FIGURE_UNIT},
        .not_finite = {not_finite, row.nan_count + row.inf_count ? COUNT_OF(not_finite) : 0},
        .sketch = {row.sketch, has_sketch ? SKETCH_SIZE : 0},
    };
    recorder_emit(EVENT_VALUES, place->node, &event);
    if (place->wish & WISH_DUMP)
        dump_row(place, values, row.count);
    if (row.nan_count + row.inf_count > (place->wish & VALUES_MAY_MASK ? row.neg_inf_count : 0))
        process_trigger(TRIGGER_ERROR);
}

void recorder_experts(const struct row_place *place, const int32_t *ranking, size_t count,
                      const sonde_tensor *scores)
{
    enum {
        EXPERTS_KEPT = 24
    };
    int64_t experts[EXPERTS_KEPT];
    float values[EXPERTS_KEPT];
    uint32_t last = scores->rank - 1;
    int64_t stride = scores->strides[last] ? scores->strides[last] : (int64_t)sizeof *values;
    count = MIN(count, (size_t)EXPERTS_KEPT);
    for (size_t i = 0; i < count; i++) {
        experts[i] = ranking[i];
        values[i] = __builtin_nanf("");
        if (scores->type == SONDE_F32 && experts[i] >= 0 && experts[i] < scores->shape[last])
            memcpy(&values[i], (const char *)scores->data + experts[i] * stride, sizeof *values);
    }
    if (row_is_wanted(place))
        EMIT(EXPERTS, experts, place->node, place->pass, place->order, place->row.request,
             place->row.position, {experts, count}, {values, count});
}
