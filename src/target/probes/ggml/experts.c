/* Counts a router's choices where a product reads them. */
#include "target/probes/ggml/experts.h"

#include <stdlib.h>

#include "target/probes/ggml/node.h"
#include "target/recorder/recorder.h"

enum {
    WEIGHTS = 0, /* the sources of MUL_MAT_ID */
    CHOICES = 2,
    MAX_EXPERTS = 1024
};

enum routing routing_of(const struct ggml_tensor *node)
{
    const struct ggml_tensor *choices = tensor_sources(node)[CHOICES];
    if (!choices || strcmp(ggml.op_desc(node), "MUL_MAT_ID") != 0 ||
        strcmp(ggml.type_name(choices->type), "i32") != 0 ||
        tensor_sources(node)[WEIGHTS]->shape[2] > MAX_EXPERTS)
        return ROUTING_NONE;
    /* Gate and up may be one weight or two, but every layer has one projection down. */
    const char *name = tensor_name(tensor_sources(node)[WEIGHTS]);
    return strstr(name, "ffn_down_exps.weight") && !strstr(name, "lora") ? ROUTING_COUNTED
                                                                         : ROUTING_FOLLOWED;
}

/* Returns how many experts were chosen at all, or UNKNOWN. */
static int64_t count_choices(const struct ggml_tensor *choices, uint32_t *counts, int64_t experts)
{
    void *copy = NULL;
    const char *data = tensor_data(choices, &copy);
    int64_t used = data ? 0 : UNKNOWN;
    memset(counts, 0, (size_t)experts * sizeof *counts);
    for (size_t token = 0; data && token < (size_t)choices->shape[1]; token++) {
        for (size_t rank = 0; rank < (size_t)choices->shape[0]; rank++) {
            int32_t expert = 0;
            memcpy(&expert, data + token * choices->strides[1] + rank * choices->strides[0],
                   sizeof expert);
            if (expert >= 0 && expert < experts)
                used += counts[expert]++ == 0;
        }
    }
    free(copy);
    return used;
}

static void record_load(uint32_t id, const uint32_t *counts, int64_t experts)
{
    int64_t chosen[EVENT_MAX_LIST];
    int64_t loads[EVENT_MAX_LIST];
    for (int64_t expert = 0; expert < experts;) {
        struct expert_load_event event = {(uint64_t)experts, {chosen}, {loads}};
        for (; expert < experts && event.chosen.count < COUNT_OF(chosen); expert++) {
            chosen[event.chosen.count] = expert;
            loads[event.chosen.count] = counts[expert];
            event.chosen.count += counts[expert] > 0;
            event.counts.count = counts[expert] > 1 ? event.chosen.count : event.counts.count;
        }
        if (event.chosen.count > 0)
            recorder_emit(EVENT_EXPERT_LOAD, id, &event);
    }
}

void experts_tell(const struct ggml_tensor *node, uint32_t id, enum routing routing)
{
    uint32_t counts[MAX_EXPERTS];
    int64_t experts = tensor_sources(node)[WEIGHTS]->shape[2];
    int64_t used = count_choices(tensor_sources(node)[CHOICES], counts, experts);
    node_tell_routed_shape(node, id, used);
    if (routing == ROUTING_COUNTED)
        record_load(id, counts, experts);
}
