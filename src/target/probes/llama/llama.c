/* Imports llama.cpp's functions, and makes sure that its structs look as expected. */
#include "target/probes/llama/llama.h"

#include "target/probes/interpose/forward.h"
#include "target/recorder/own_work.h"

struct llama_functions llama;

union roomy_batch {
    struct llama_batch batch;
    unsigned char bytes[FORWARDED_STACK_BYTES];
};

/* For the checks alone. */
static struct {
    void *decode;
    void *batch_get_one;
    struct llama_sampler *(*sampler_init_greedy)(void);
    void (*sampler_apply)(struct llama_sampler *, void *);
    void (*sampler_free)(struct llama_sampler *);
} trial;

/* Further members may change what these mean, as ik_llama.cpp's do for a batch without positions.
 */
static bool batch_is_known(void)
{
    enum {
        UNWRITTEN = 0xA5
    };
    int32_t tokens[3] = {0};
    union roomy_batch made;
    memset(&made, UNWRITTEN, sizeof made);
    forward_for_struct(trial.batch_get_one, &made, tokens, COUNT_OF(tokens));
    for (size_t i = sizeof made.batch; i < sizeof made; i++) {
        if (made.bytes[i] != UNWRITTEN)
            return false;
    }
    const struct llama_batch *batch = &made.batch;
    return batch->count == COUNT_OF(tokens) && batch->tokens == tokens && !batch->embeddings &&
           !batch->positions && !batch->sequence_counts && !batch->sequences && !batch->outputs;
}

/* With another size of candidate, the greatest logit is seen elsewhere or not at all. */
static bool candidates_are_known(void)
{
    enum {
        COUNT = 8,
        GREATEST = COUNT - 1,
        ROOM = 16 /* times what is expected */
    };
    struct llama_candidate items[COUNT * ROOM] = {[GREATEST] = {.logit = 1}};
    struct llama_candidates candidates[ROOM] = {{items, COUNT, -1}};
    struct llama_sampler *greedy = trial.sampler_init_greedy();
    trial.sampler_apply(greedy, candidates);
    trial.sampler_free(greedy);
    return candidates->selected == GREATEST;
}

static const char *check_layouts(void)
{
    OWN_WORK();
    if (trial.decode && !(trial.batch_get_one && batch_is_known()))
        return "its llama_batch has a layout that Sonde does not know";
    if (!candidates_are_known())
        return "its llama_token_data has a layout that Sonde does not know";
    return NULL;
}

/* clang-format off */
#define IMPORT(name) {"llama_" #name, &llama.name, false}
#define OPTIONAL(name) {"llama_" #name, &llama.name, true}
#define FOR_TRIAL(name, optional) {"llama_" #name, &trial.name, optional}

static const struct import imports[] = {
    IMPORT(model_desc), IMPORT(model_meta_val_str), IMPORT(model_n_layer), IMPORT(model_n_embd),
    IMPORT(model_n_head), IMPORT(model_n_params), IMPORT(model_size), IMPORT(get_model),
    IMPORT(model_get_vocab), IMPORT(vocab_type), IMPORT(vocab_n_tokens), IMPORT(vocab_bos),
    IMPORT(vocab_eos), IMPORT(token_to_piece), IMPORT(sampler_name), IMPORT(vocab_get_add_bos),
    IMPORT(vocab_get_attr), IMPORT(synchronize),
    OPTIONAL(n_ctx), OPTIONAL(n_batch), OPTIONAL(n_ubatch), OPTIONAL(n_threads),
    OPTIONAL(n_ctx_seq), OPTIONAL(n_seq_max), OPTIONAL(model_n_ctx_train), OPTIONAL(model_n_swa),
    OPTIONAL(model_is_recurrent), OPTIONAL(model_is_hybrid), OPTIONAL(vocab_is_eog),
    OPTIONAL(pooling_type), OPTIONAL(model_has_encoder), OPTIONAL(model_has_decoder),
    OPTIONAL(get_memory), OPTIONAL(memory_seq_pos_min), OPTIONAL(memory_seq_pos_max),
    OPTIONAL(get_logits_ith), OPTIONAL(get_sampled_logits_ith),
    FOR_TRIAL(decode, true), FOR_TRIAL(batch_get_one, true), FOR_TRIAL(sampler_init_greedy, false),
    FOR_TRIAL(sampler_apply, false), FOR_TRIAL(sampler_free, false),
    {0},
};
/* clang-format on */

struct library llama_library = {.name = "llama.cpp", .imports = imports, .check = check_layouts};
