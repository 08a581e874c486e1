/* Records what the Python side knows of PyTorch and its models, and the public calls cannot say. */
#include "core/hash.h"
#include "core/torch/cost.h"
#include "target/probes/torch/torch.h"

void torch_describe(const char *version, const char *half_types)
{
    recorder_define(EVENT_LIBRARY, &(struct library_event){text_of("PyTorch"), text_of(version),
                                                           text_of(""), text_of(half_types)});
}

void torch_extra_work(uint64_t pads, uint64_t recomputed, uint64_t gradients)
{
    EMIT(EXTRA_WORK, extra_work, 0, pads, recomputed, gradients);
}

void torch_compile_begin(const char *function)
{
    recorder_begin_stage(STAGE_BUILD, recorder_label(text_of(function)));
}

void torch_weight(const sonde_model *model, const char *name, int64_t type, const void *bytes,
                  size_t size, const sonde_tensor *values)
{
    sonde_tensor_stats stats = sonde_tensor_stats_of(values);
    struct weight_event event = {
        .name = text_of(name),
        .storage = text_of(torch_type_name(type)),
        .hash = hash_bytes(bytes, size),
        .count = (int64_t)stats.count,
        .nan_count = (int64_t)stats.nan_count,
        .inf_count = (int64_t)stats.inf_count,
        .l2 = stats.l2,
        .model = recorder_model_id(model),
    };
    recorder_define(EVENT_WEIGHT, &event);
}
