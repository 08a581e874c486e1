/* Chooses the changes to try, and makes commands of them. */
#include <math.h>

#include "tool/analysis/report/views.h"
#include "tool/analysis/system/system.h"
#include "tool/base/files.h"
#include "tool/collect/follow.h"
#include "tool/dialect/backends.h"
#include "tool/dialect/llama_settings.h"
#include "tool/dialect/placement.h"
#include "tool/driver/tune/session.h"

static bool is_among(const struct llama_command *command, const struct llama_option *option,
                     const char *const *names)
{
    while (*names && llama_option_named(command->options, *names) != option)
        names++;
    return option && *names;
}

/* That a word of a change sets or takes out, by its name or its variable; or NULL. */
static const struct llama_option *option_in(const struct llama_command *command, const char *word)
{
    vector_each (option, command->options) {
        if (option->variable && starts_with(word, format("%s=", option->variable)))
            return option;
    }
    return llama_option_named(command->options, word + (*word == '!'));
}

static const char *joined(const words *list, const char *between)
{
    string_builder line = {0};
    vector_each (word, list)
        append_format(&line, "%s%s", line.count ? between : "", *word);
    return built(&line).bytes;
}

/* Leaves out one that does nothing, or the same as another. Returns what the program lacks. */
static const char *add_change(struct tune *tune, struct change change, bool is_asked_for)
{
    struct llama_command command = tune->own->command;
    words done = {0};
    const char *problem = llama_command_change(&command, &change.words, &done);
    change.label = line_to_show(joined(&done, " "));
    vector_each (word, &change.words)
        change.is_lossy |= is_among(&command, option_in(&command, *word), llama_lossy_options);
    bool is_new = !problem && done.count > 0 && tune->changes.count < MOST_CHANGES;
    vector_each (other, &tune->changes)
        is_new &= strcmp(other->label, change.label) != 0;
    if (is_new && (is_asked_for || !change.is_lossy || !isnan(tune->options->max_kl)))
        *vector_push(&tune->changes) = change;
    return problem;
}

void plan_tries(struct tune *tune)
{
    const struct llama_command *command = &tune->own->command;
    if (tune->options->tries.count > MOST_TRIES)
        fail("--try is given more than %d times, which is the limit", MOST_TRIES);
    vector_each (line, &tune->options->tries) {
        struct change change = {words_expand(*line), .why = "You asked for it with --try."};
        change.group = option_in(command, change.words.items[0]);
        vector_each (word, &change.words) {
            const struct llama_option *option = option_in(command, *word);
            if (!option && starts_with(*word, "!-"))
                fail("cannot --try '%s': the program has no option '%s'", line_to_show(*line),
                     *word + 1);
            if (option && (option->is_sampling || is_among(command, option, llama_fixed_options)))
                fail("--try may not change %s\nThe prompt, the context's size, the sampling and "
                     "the address stay as you gave them.",
                     *word);
        }
        const char *problem = add_change(tune, change, true);
        if (problem)
            fail("cannot --try '%s': the program %s", line_to_show(*line), problem);
    }
}

static void on_request(void *state, const struct request *request)
{
    struct llama_profile *profile = state;
    struct limits limits = request->account.limits;
    profile->longest_prompt = MAX(profile->longest_prompt, (int64_t)request->prompt_end);
    profile->misses_cache |= request->account.cache_miss.cause != MISS_NONE;
    profile->has_window |= limits.window > 0;
    if (limits.size <= 0)
        return;
    profile->slots = MAX(limits.slots, 1);
    profile->context = limits.size;
    profile->slot_context = limits.slot_size > 0 ? limits.slot_size : limits.size / profile->slots;
    profile->micro_batch = MIN(profile->micro_batch, limits.batch_size);
}

/* By the median, since OpenMP moves a thread from CPU to CPU as it starts. */
static void look_at_machine(const struct analysis *analysis, struct llama_profile *profile)
{
    const struct timeline *timeline = system_main_timeline(analysis->system);
    sample allowed = {0};
    for (size_t i = 0; timeline && i < timeline->points.count; i++) {
        if (timeline->points.items[i].sample.cpus > 0)
            *vector_push(&allowed) = (double)timeline->points.items[i].sample.cpus;
    }
    int64_t cpus = allowed.count ? (int64_t)summary_of(&allowed).median
                                 : MAX(analysis->trace->recording.cpus, 1);
    bool has_twins = strchr(file_tail("/sys/devices/system/cpu/smt/active", 4096).bytes, '1');
    profile->cpus =
        timeline && timeline->raw.quota > 0 ? MIN(cpus, MAX(timeline->raw.quota / 1000, 1)) : cpus;
    profile->cores = MIN(profile->cpus, MAX(has_twins ? cpus / 2 : cpus, 1));
}

/* The lines after the first are like "  CUDA0: NVIDIA …". */
static bool has_gpu(const struct llama_command *command)
{
    if (!llama_command_has(command, LLAMA_LIST_DEVICES))
        return false;
    for (const char *at = llama_command_ask(command, LLAMA_LIST_DEVICES);
         (at = strstr(at, "\n  "));) {
        at += strspn(at, "\n ");
        size_t size = strcspn(at, ": \n");
        if (at[size] == ':' && backend_is_device(text_copy((struct text){at, size})))
            return true;
    }
    return false;
}

/* For an option such as -ngl, whose default lets the program choose, the nodes tell. */
static void look_at_model(const struct tune *tune, const struct analysis *analysis,
                          struct llama_profile *profile)
{
    const struct llama_command *command = &tune->own->command;
    const struct model *model = trace_main_model(analysis->trace);
    profile->layers = MAX(model->about.layers, 0);
    int64_t first_on_gpu = profile->layers + 1;
    vector_each (node, &analysis->trace->nodes) {
        if (node->model != model->id && node->model != 0)
            continue;
        profile->has_flash_attention |= text_equal(node->op, text_of(GGML_FLASH_ATTENTION));
        profile->has_experts |= op_role_count(node->op, OP_EXPERTS) > 0;
        if (backend_is_device(node->backend) && node->layer >= 0)
            first_on_gpu = MIN(first_on_gpu, node->layer);
    }
    int64_t asked = llama_command_number(command, LLAMA_GPU_LAYERS);
    int64_t on_gpu = analysis->overview->has_device && first_on_gpu > profile->layers
                         ? profile->layers + 1
                         : profile->layers + 1 - first_on_gpu;
    profile->has_gpu = analysis->overview->has_device || has_gpu(command);
    profile->gpu_layers =
        !profile->has_gpu ? 0 : MIN(asked < 0 ? on_gpu : asked, profile->layers + 1);
    profile->cpu_expert_layers =
        llama_command_value(command, LLAMA_ALL_CPU_EXPERTS)
            ? profile->layers
            : MIN(MAX(llama_command_number(command, LLAMA_CPU_EXPERTS), 0), profile->layers);
}

static double fact(const struct result *result, const char *key)
{
    return value_number(result_get(result, key));
}

static struct llama_profile read_profile(struct tune *tune)
{
    const struct llama_command *command = &tune->own->command;
    struct llama_profile profile = {
        .micro_batch = llama_command_number(command, LLAMA_MICRO_BATCH),
        .is_server = tune->traffic,
        .clients = tune->traffic ? (int64_t)tune->traffic->clients : 1,
        .longest_request = tune->traffic ? (int64_t)tune->traffic->longest : 0,
        .can_share_context = llama_command_has(command, LLAMA_SHARED_CONTEXT),
        .has_flash_switch = llama_command_has(command, LLAMA_FLASH) &&
                            !llama_option_named(command->options, LLAMA_FLASH)->value,
        .is_over_memory = tune->options->max_memory && member_number(tune->first, METRIC_MEMORY) >
                                                           (double)tune->options->max_memory,
    };
    struct analysis *analysis = analysis_begin(tune->reference, NEW(struct query));
    struct requests *requests = requests_begin(analysis->trace);
    trace_observe(analysis->trace, (struct observer){&profile, .on_request = on_request});
    const struct result *result = analysis_complete(analysis, &brief_view);
    tune->answers = follow_contents(analysis->trace, requests, false);
    look_at_machine(analysis, &profile);
    look_at_model(tune, analysis, &profile);

    int64_t workers = (int64_t)analysis->trace->workers;
    int64_t threads = llama_command_number(command, LLAMA_THREADS);
    profile.threads = workers > profile.cpus ? workers : threads > 0 ? threads : workers ?: profile.cores;
    double prefill = fact(result, "prefill_ns");
    double decode = fact(result, "decode_ns") + fact(result, "draft_ns");
    profile.prefill_share =
        tune->options->goal == GOAL_FIRST_TOKEN ? 1 : prefill / (prefill + decode);
    profile.decode_share = tune->options->goal == GOAL_TOKENS ? 1 : decode / (prefill + decode);
    profile.drafts = fact(result, "drafted_tokens") + fact(result, "draft_ns") > 0;
    profile.drafts_lose = result_finds(result, "speculation-loss");
    profile.best_draft = (int64_t)fact(result, "estimated_draft_length");
    return profile;
}

void plan_from_profile(struct tune *tune)
{
    struct llama_profile profile = read_profile(tune);
    llama_settings settings = llama_settings_for(&profile);
    vector_each (setting, &settings) {
        struct change change = {
            .why = setting->why,
            llama_option_named(tune->own->command.options, setting->group ?: "")};
        change.is_draft = text_equal(text_of(setting->group), text_of(LLAMA_DRAFT));
        words_split(setting->change, &change.words);
        add_change(tune, change, false);
    }
}

struct candidate *candidate_with(struct tune *tune, const struct change *change)
{
    struct candidate wanted = {.command = tune->own->command, .kl = NAN};
    vector_each (other, &tune->changes) {
        bool is_excluded = other->group && other->group == change->group;
        if (other == change || (has_change(tune, tune->best, other) && !is_excluded))
            wanted.changes |= 1ULL << (other - tune->changes.items);
    }
    vector_each (known, &tune->candidates) {
        if ((*known)->changes == wanted.changes)
            return *known;
    }
    vector_each (other, &tune->changes) {
        if (has_change(tune, &wanted, other))
            llama_command_change(&wanted.command, &other->words, NULL);
    }
    struct candidate *candidate = NEW(struct candidate);
    *candidate = wanted;
    return *vector_push(&tune->candidates) = candidate;
}

const char *candidate_label(const struct tune *tune, const struct candidate *candidate)
{
    words labels = {0};
    vector_each (change, &tune->changes) {
        if (has_change(tune, candidate, change))
            words_add(&labels, change->label);
    }
    return labels.count ? joined(&labels, ", ") : "your command";
}
