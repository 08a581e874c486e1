/* Imports llama.cpp's functions, and makes sure that its structs look as expected. */
#include "target/probes/llama/llama.h"

#include "target/probes/interpose/forward.h"
#include "target/recorder/own_work.h"

struct llama_functions llama;
enum batch_layout batch_layout;

union roomy_batch {
    struct llama_batch batch;
    struct llama_early_batch early;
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

/* ik_llama.cpp's names for two of the functions. */
static struct {
    __typeof__(llama.model_n_layer) n_layer;
    __typeof__(llama.token_to_piece) token_to_piece_vocab;
} renamed;

/* There llama_batch_get_one() takes the first position and the sequence too. */
static bool batch_is_early(const union roomy_batch *made, size_t size, int32_t *tokens)
{
    enum {
        POSITION = 11,
        SEQUENCE = 7
    };
    if (size > sizeof made->early || made->early.position_step != 1)
        return false;
    struct llama_early_batch (*get_one)(int32_t *, int32_t, int32_t, int32_t) = trial.batch_get_one;
    struct llama_early_batch placed = get_one(tokens, made->batch.count, POSITION, SEQUENCE);
    return placed.first_position == POSITION && placed.sequence == SEQUENCE;
}

static bool measure_batch(void)
{
    enum {
        UNWRITTEN = 0xA5
    };
    int32_t tokens[3] = {0};
    union roomy_batch made;
    memset(&made, UNWRITTEN, sizeof made);
    forward_for_struct(trial.batch_get_one, &made, tokens, COUNT_OF(tokens));
    const struct llama_batch *batch = &made.batch;
    if (batch->count != COUNT_OF(tokens) || batch->tokens != tokens || batch->embeddings ||
        batch->positions || batch->sequence_counts || batch->sequences || batch->outputs)
        return false;
    size_t size = sizeof made;
    while (made.bytes[size - 1] == UNWRITTEN)
        size--;
    batch_layout = size == sizeof *batch                 ? BATCH_UPSTREAM
                   : batch_is_early(&made, size, tokens) ? BATCH_EARLY
                                                         : BATCH_LONGER;
    return true;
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
    if (trial.decode && !(trial.batch_get_one && measure_batch()))
        return "its llama_batch has a layout that Sonde does not know";
    /* With the early batch, llama_token_to_piece() and llama_vocab_type() took a model.
     * ik_llama.cpp changed the second when it gave the first a twin. */
    if (batch_layout == BATCH_EARLY && !renamed.token_to_piece_vocab)
        return "it lacks llama_token_to_piece_vocab";
    if (renamed.token_to_piece_vocab)
        llama.token_to_piece = renamed.token_to_piece_vocab;
    llama.model_n_layer = llama.model_n_layer ? llama.model_n_layer : renamed.n_layer;
    if (!llama.model_n_layer)
        return "it lacks llama_model_n_layer";
    if (trial.sampler_apply &&
        !(llama.sampler_name && trial.sampler_init_greedy && trial.sampler_free))
        return "it lacks llama_sampler_name, llama_sampler_init_greedy or llama_sampler_free";
    if (trial.sampler_apply && !candidates_are_known())
        return "its llama_token_data has a layout that Sonde does not know";
    return NULL;
}

/* clang-format off */
#define IMPORT(name) {"llama_" #name, &llama.name, false}
#define OPTIONAL(name) {"llama_" #name, &llama.name, true}
#define FOR_TRIAL(name) {"llama_" #name, &trial.name, true}
#define RENAMED(name) {"llama_" #name, &renamed.name, true}

static const struct import imports[] = {
    IMPORT(model_desc), IMPORT(model_meta_val_str), OPTIONAL(model_n_layer), IMPORT(model_n_embd),
    OPTIONAL(model_n_head), IMPORT(model_n_params), IMPORT(model_size), IMPORT(get_model),
    IMPORT(model_get_vocab), IMPORT(vocab_type), IMPORT(vocab_n_tokens), IMPORT(vocab_bos),
    IMPORT(vocab_eos), IMPORT(token_to_piece), OPTIONAL(sampler_name), IMPORT(vocab_get_add_bos),
    OPTIONAL(vocab_get_attr), IMPORT(synchronize),
    OPTIONAL(n_ctx), OPTIONAL(n_batch), OPTIONAL(n_ubatch), OPTIONAL(n_threads),
    OPTIONAL(n_ctx_seq), OPTIONAL(n_seq_max), OPTIONAL(model_n_ctx_train), OPTIONAL(model_n_swa),
    OPTIONAL(model_is_recurrent), OPTIONAL(model_is_hybrid), OPTIONAL(vocab_is_eog),
    OPTIONAL(pooling_type), OPTIONAL(model_has_encoder), OPTIONAL(model_has_decoder),
    OPTIONAL(get_memory), OPTIONAL(memory_seq_pos_min), OPTIONAL(memory_seq_pos_max),
    OPTIONAL(get_logits_ith), OPTIONAL(get_sampled_logits_ith),
    FOR_TRIAL(decode), FOR_TRIAL(batch_get_one), FOR_TRIAL(sampler_init_greedy),
    FOR_TRIAL(sampler_apply), FOR_TRIAL(sampler_free),
    RENAMED(n_layer), RENAMED(token_to_piece_vocab),
    {0},
};
/* clang-format on */

struct library llama_library = {.name = "llama.cpp", .imports = imports, .check = check_layouts};
