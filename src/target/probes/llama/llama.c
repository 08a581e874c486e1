/* Imports llama.cpp's functions. */
#include "target/probes/llama/llama.h"

struct llama_functions llama;

/* clang-format off */
#define IMPORT(name) {"llama_" #name, &llama.name, false}
#define OPTIONAL(name) {"llama_" #name, &llama.name, true}

static const struct import imports[] = {
    IMPORT(model_desc), IMPORT(model_meta_val_str), IMPORT(model_n_layer), IMPORT(model_n_embd),
    IMPORT(model_n_head), IMPORT(model_n_params), IMPORT(model_size), IMPORT(get_model),
    IMPORT(model_get_vocab), IMPORT(vocab_type), IMPORT(vocab_n_tokens), IMPORT(vocab_bos),
    IMPORT(vocab_eos), IMPORT(token_to_piece), IMPORT(sampler_name), IMPORT(vocab_get_add_bos),
    IMPORT(vocab_get_attr),
    OPTIONAL(n_ctx), OPTIONAL(n_batch), OPTIONAL(n_ubatch), OPTIONAL(n_threads),
    OPTIONAL(get_memory), OPTIONAL(memory_seq_pos_max), OPTIONAL(get_sampled_logits_ith),
    {0},
};
/* clang-format on */

struct library llama_library = {.name = "llama.cpp", .imports = imports};
