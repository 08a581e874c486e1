/* The tables of settings. docs/tune.md lists the same. */
#include "tool/dialect/llama_settings.h"

#include "tool/base/units.h"
#include "tool/dialect/remedies.h"

/* A phase with less of the time than this cannot give a gain that could be measured. */
static const double NOTABLE_SHARE = 0.1;

static const char OVER_MEMORY[] = "It needed more memory than the limit.";

enum {
    MOST_SLOTS = 32,
    MANY_CORES = 8 /* from here on, memory may be the limit before all cores are at work */
};

const char *const llama_input_options[] = {"--prompt", "--file", "--binary-file",
                                           "--no-conversation", NULL};
const char *const llama_fixed_options[] = {"--ctx-size",
                                           "--predict",
                                           "--prompt",
                                           "--file",
                                           "--binary-file",
                                           "--system-prompt",
                                           "--system-prompt-file",
                                           "--in-prefix",
                                           "--in-suffix",
                                           "--chat-template",
                                           "--chat-template-file",
                                           "--prompt-cache",
                                           "--host",
                                           LLAMA_PORT,
                                           NULL};
const char *const llama_lossy_options[] = {"--cache-type-k",
                                           "--cache-type-v",
                                           "--cache-reuse",
                                           "--model",
                                           "--hf-repo",
                                           "--hf-file",
                                           "--model-url",
                                           "--docker-repo",
                                           "--override-kv",
                                           "--lora",
                                           "--lora-scaled",
                                           "--control-vector",
                                           "--control-vector-scaled",
                                           "--rope-scaling",
                                           "--rope-scale",
                                           "--rope-freq-base",
                                           "--rope-freq-scale",
                                           "--yarn-orig-ctx",
                                           "--yarn-ext-factor",
                                           "--yarn-attn-factor",
                                           "--yarn-beta-slow",
                                           "--yarn-beta-fast",
                                           "--grp-attn-n",
                                           "--grp-attn-w",
                                           NULL};

/* How likely a gain is. */
enum odds {
    CLEAR, /* the profile shows a fault */
    FAIR,
    SLIGHT,
    ODDS_LIMIT
};

struct row {
    enum odds odds;
    bool applies;
    const char *change; /* in which each {} becomes the number */
    int64_t number;
    const char *why;
};

struct plan {
    llama_settings by_odds[ODDS_LIMIT];
};

/* The rows exclude each other if they have a group. */
static void offer(struct plan *plan, const char *group, const struct row *rows, size_t count)
{
    for (const struct row *row = rows; row < rows + count; row++) {
        if (row->applies)
            *vector_push(&plan->by_odds[row->odds]) = (struct llama_setting){
                group, with_number(row->change, (uint64_t)row->number), row->why};
    }
}

static const char *counted(int64_t count, const char *noun)
{
    return show_plural((uint64_t)count, noun);
}

static void offer_threads(struct plan *plan, const struct llama_profile *run)
{
    const char *why =
        format("It ran %s on %s.", counted(run->threads, "thread"), counted(run->cores, "core"));
    const char *all = "--threads {} !--threads-batch";
    int64_t cores = run->cores;
    bool has_both = run->prefill_share >= NOTABLE_SHARE && run->decode_share >= NOTABLE_SHARE;
    const struct row rows[] = {
        {run->threads > run->cpus ? CLEAR : FAIR, run->threads != cores, all, cores, why},
        {FAIR, cores > 1 && run->threads != cores / 2, all, cores / 2, why},
        {FAIR, run->threads == cores, "!--threads-batch", 0, why},
        {SLIGHT, run->cpus > cores && run->threads != run->cpus, all, run->cpus, why},
        {SLIGHT, cores >= MANY_CORES, all, cores * 3 / 4, why},
        {SLIGHT, cores >= MANY_CORES, all, cores / 4, why},
        {SLIGHT, cores > 1 && has_both, format("--threads {} --threads-batch %d", (int)run->cpus),
         cores / 2, why},
    };
    offer(plan, LLAMA_THREADS, rows, COUNT_OF(rows));
}

static void offer_batches(struct plan *plan, const struct llama_profile *run)
{
    const char *why = format("Prompts of up to %s were computed %s at a time.",
                             counted(run->longest_prompt, "token"),
                             show_count((uint64_t)MIN(run->micro_batch, run->longest_prompt)));
    const char *both = "--ubatch-size {} --batch-size >{}";
    bool splits = run->longest_prompt > run->micro_batch;
    bool matters = run->prefill_share >= NOTABLE_SHARE;
    const struct row rows[] = {
        {CLEAR, splits && run->micro_batch < 512, both, 512, why},
        {CLEAR, run->is_over_memory && run->micro_batch > 64, "--ubatch-size 64", 0, OVER_MEMORY},
        {SLIGHT, matters && splits && run->longest_prompt > 512, both, 2048, why},
        {SLIGHT, matters && run->longest_prompt > 128, both, 128, why},
    };
    offer(plan, LLAMA_MICRO_BATCH, rows, COUNT_OF(rows));
}

static void offer_slots(struct plan *plan, const struct llama_profile *run)
{
    const char *why = format("Up to %s at once had %s.", counted(run->clients, "request"),
                             counted(run->slots, "slot"));
    const char *sharing = format("%s The slots now share the context.", why);
    const char *widening =
        format("%s Each slot keeps a context of %s.", why, counted(run->slot_context, "token"));
    int64_t most = MIN(run->clients, MOST_SLOTS);
    for (int64_t slots = most; slots >= most / 2 && slots > run->slots; slots /= 2) {
        bool may_share = run->can_share_context && slots * run->longest_request <= run->context;
        enum odds odds = slots == most ? CLEAR : SLIGHT;
        const struct row rows[] = {
            {odds, may_share, "--parallel {} --kv-unified", slots, sharing},
            {odds, !may_share && run->slot_context > 0,
             format("--parallel %d --ctx-size {} !--kv-unified", (int)slots),
             slots * run->slot_context, widening},
        };
        offer(plan, LLAMA_SLOTS, rows, COUNT_OF(rows));
    }
    offer(plan, LLAMA_SLOTS,
          &(struct row){SLIGHT, most > 1 && run->slots > 1, "--parallel 1", 0, why}, 1);
}

static void offer_drafts(struct plan *plan, const struct llama_profile *run)
{
    const char *why = run->drafts_lose ? "The drafts cost more than they saved."
                                       : "Drafts pay only if enough of them are right.";
    const struct row rows[] = {
        {CLEAR, run->drafts, "!--model-draft !--hf-repo-draft !--spec-type !--spec-default", 0,
         why},
        {SLIGHT, run->drafts, "--spec-draft-n-max {}", run->best_draft ?: 3, why},
        {SLIGHT, run->drafts, "--draft-max {}", run->best_draft ?: 3, why},
        {SLIGHT, !run->drafts && run->decode_share >= NOTABLE_SHARE, "--spec-type ngram-simple", 0,
         "Text that repeats can be drafted from the context."},
    };
    offer(plan, LLAMA_DRAFT, rows, COUNT_OF(rows));
}

/* Where all does not fit the GPU, a part may. */
static void offer_gpu(struct plan *plan, const struct llama_profile *run)
{
    int64_t all = run->layers + 1;
    int64_t left = all - run->gpu_layers;
    int64_t experts = run->has_experts ? run->cpu_expert_layers : 0;
    const char *why = format("The GPU had %s of %s.", show_count((uint64_t)run->gpu_layers),
                             counted(all, "layer"));
    const struct row layers[] = {
        {CLEAR, left > 0, "--n-gpu-layers {}", all, why},
        {FAIR, left > 3, "--n-gpu-layers {}", all - left / 4, why},
        {FAIR, left > 1, "--n-gpu-layers {}", all - left / 2, why},
        {FAIR, left > 7, "--n-gpu-layers {}", run->gpu_layers + left / 8, why},
        {FAIR, left > 0 && run->has_experts && experts == 0, "--n-gpu-layers {} --cpu-moe", all,
         why},
        {SLIGHT, run->gpu_layers > 0, "--n-gpu-layers 0", 0, why},
    };
    offer(plan, LLAMA_GPU_LAYERS, layers, COUNT_OF(layers));
    why = format("The experts of %s were on the CPU.", counted(experts, "layer"));
    const struct row fewer[] = {
        {CLEAR, experts > 0, "!--n-cpu-moe !--cpu-moe", 0, why},
        {FAIR, experts > 1, "--n-cpu-moe {} !--cpu-moe", experts / 2, why},
        {FAIR, experts > 3, "--n-cpu-moe {} !--cpu-moe", experts * 3 / 4, why},
        {FAIR, experts > 7, "--n-cpu-moe {} !--cpu-moe", experts * 7 / 8, why},
    };
    offer(plan, LLAMA_CPU_EXPERTS, fewer, COUNT_OF(fewer));
}

/* Only flash attention can read a quantised V. */
static void offer_attention(struct plan *plan, const struct llama_profile *run)
{
    bool is_on = run->has_flash_attention;
    const char *why =
        is_on ? "Flash attention is not always the faster." : "Flash attention was off.";
    const struct row flash[] = {
        {FAIR, true, is_on ? "--flash-attn off" : "--flash-attn on", 0, why},
        {FAIR, true, "--flash-attn {}", !is_on, why},
        {FAIR, run->has_flash_switch, is_on ? "!--flash-attn" : "--flash-attn", 0, why},
    };
    offer(plan, LLAMA_FLASH, flash, COUNT_OF(flash));
    why = "A quantised KV cache takes less memory, and is less to read for each token.";
    const struct row types[] = {
        {SLIGHT, is_on, "--cache-type-k q8_0 --cache-type-v q8_0", 0, why},
        {SLIGHT, is_on, "--cache-type-k q4_0 --cache-type-v q4_0", 0, why},
        {SLIGHT, !is_on, "--cache-type-k q8_0", 0, why},
        {SLIGHT, true, "!--cache-type-k !--cache-type-v", 0,
         "A quantised KV cache must be unpacked for each token."},
    };
    offer(plan, "--cache-type-k", types, COUNT_OF(types));
}

static void offer_switches(struct plan *plan, const struct llama_profile *run)
{
    const char *off = "The command turns off what is on by default.";
    const char *misses = "Prompts were computed again.";
    const struct row rows[] = {
        {CLEAR, run->is_server, "!--no-cache-prompt", 0, run->misses_cache ? misses : off},
        {CLEAR, run->misses_cache && !run->is_over_memory, "--cache-ram >8192", 0, misses},
        {CLEAR, run->is_server && run->is_over_memory, "--cache-ram 0", 0, OVER_MEMORY},
        {CLEAR, run->misses_cache && run->has_window, "--swa-full", 0, misses},
        {CLEAR, run->clients > 1, "!--no-cont-batching", 0, off},
        {CLEAR, run->has_gpu, "!--no-kv-offload", 0, off},
        {CLEAR, true, "!--no-op-offload", 0, off},
        {CLEAR, true, "!--no-repack", 0, off},
        {SLIGHT, true, "!--no-mmap", 0, off},
        {SLIGHT, run->misses_cache, "--cache-reuse 32", 0, misses},
    };
    offer(plan, NULL, rows, COUNT_OF(rows));
}

llama_settings llama_settings_for(const struct llama_profile *profile)
{
    struct plan plan = {0};
    offer_threads(&plan, profile);
    offer_batches(&plan, profile);
    offer_switches(&plan, profile);
    offer_drafts(&plan, profile);
    if (profile->is_server)
        offer_slots(&plan, profile);
    if (profile->has_gpu)
        offer_gpu(&plan, profile);
    offer_attention(&plan, profile);
    llama_settings all = {0};
    for (enum odds odds = 0; odds < ODDS_LIMIT; odds++) {
        vector_each (setting, &plan.by_odds[odds])
            *vector_push(&all) = *setting;
    }
    return all;
}
