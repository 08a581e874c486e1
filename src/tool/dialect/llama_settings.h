/* The settings of llama.cpp that are worth trying, and when.
 *
 * A change is words, each of which is one of these:
 *
 *     --flag            sets an option that takes no value
 *     --flag value      sets one that takes a value; with ">value", only raises it
 *     !--flag           takes an option out, with its variable
 *     NAME=value        sets a variable
 */
#ifndef TOOL_DIALECT_LLAMA_SETTINGS_H
#define TOOL_DIALECT_LLAMA_SETTINGS_H

#include "tool/base/vector.h"

/* Options that Sonde itself must know. */
#define LLAMA_THREADS "--threads"
#define LLAMA_MICRO_BATCH "--ubatch-size"
#define LLAMA_SLOTS "--parallel"
#define LLAMA_SHARED_CONTEXT "--kv-unified"
#define LLAMA_FLASH "--flash-attn"
#define LLAMA_DRAFT "--model-draft"
#define LLAMA_GPU_LAYERS "--n-gpu-layers"
#define LLAMA_CPU_EXPERTS "--n-cpu-moe"
#define LLAMA_ALL_CPU_EXPERTS "--cpu-moe"
#define LLAMA_PORT "--port"
#define LLAMA_API_KEY "--api-key"
#define LLAMA_ONE_TURN "--single-turn"
#define LLAMA_LIST_DEVICES "--list-devices"

/* Changes for Sonde's own runs. None may write over the user's log, and a server listens on the
 * loopback alone, at the port {}, in plain HTTP. */
#define LLAMA_OWN_RUN "!--log-file"
#define LLAMA_OWN_SERVER                                                                      \
    "--host 127.0.0.1 --port {} !--api-key !--api-key-file !--ssl-key-file !--ssl-cert-file " \
    "!--api-prefix !--reuse-port"

/* The op by which a profile shows that it is in use. */
#define GGML_FLASH_ATTENTION "FLASH_ATTN_EXT"

/* NULL ends each list. A chat needs one of the first, or it waits for input. The second change what
 * is asked of the model, and the third what it computes. */
extern const char *const llama_input_options[];
extern const char *const llama_fixed_options[];
extern const char *const llama_lossy_options[];

/* What one recorded run shows. A count is 0 where it is not known. */
struct llama_profile {
    int64_t cpus;
    int64_t cores; /* physical ones, within any quota */
    int64_t threads;
    int64_t micro_batch; /* the most tokens that go through the model at once */
    int64_t longest_prompt;
    int64_t longest_request; /* with its answer */
    int64_t clients;         /* the most at once */
    int64_t slots;
    int64_t context;
    int64_t slot_context;
    int64_t layers;
    int64_t gpu_layers;
    int64_t cpu_expert_layers;
    int64_t best_draft; /* its length, by the estimate */
    double prefill_share;
    double decode_share;
    bool is_server;
    bool can_share_context; /* among the slots */
    bool has_gpu;
    bool has_experts;
    bool has_window;
    bool has_flash_attention;
    bool has_flash_switch; /* an option without a value, as in old builds */
    bool drafts;
    bool drafts_lose;
    bool misses_cache;
    bool is_over_memory;
};

struct llama_setting {
    const char *group; /* of changes that exclude each other, by one of their options; or NULL */
    const char *change;
    const char *why;
};

typedef VECTOR(struct llama_setting) llama_settings;

/* The likeliest gain first. They come in the spellings of all builds, of which a program has some.
 */
llama_settings llama_settings_for(const struct llama_profile *profile);

#endif
