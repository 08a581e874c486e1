/* Hooks the samplers.
 *
 * A sampler is not told which sequence it serves, but the logits that were read last say so. A
 * grammar can reject a choice and have it made again, so a token counts once it is accepted. Prompt
 * tokens are accepted too, but without having been chosen. */
#include "target/probes/llama/sampling.h"

#include <math.h>

#include "core/tensor/top.h"
#include "target/probes/interpose/hook.h"
#include "target/probes/llama/context.h"
#include "target/probes/llama/delivery.h"
#include "target/probes/llama/results.h"
#include "target/probes/llama/sequences.h"
#include "target/recorder/recorder.h"

enum {
    LIKELIEST = 5
};

/* What a sampler was made with, which it does not tell. */
struct setting {
    struct registered head;
    bool is_temperature; /* or else top-k */
    double value;
};

struct choice {
    const struct llama_context *context;
    int32_t sequence; /* of the logits */
    int32_t position;
    int32_t token;
    uint64_t made_at; /* 0 while no token is waiting to be accepted */

    bool has_temperature;
    bool has_top_k;
    double temperature;
    int64_t top_k;
    size_t count;
    int32_t likeliest[LIKELIEST];
    float probabilities[LIKELIEST];
};

static struct registry settings;

static THREAD_LOCAL struct choice choice;
static THREAD_LOCAL bool in_sampling;
static THREAD_LOCAL bool in_chain;

/* NULL where llama.cpp would throw or abort if it were asked about the token. */
static const struct llama_vocabulary *vocabulary_with(const struct context *state, int32_t token)
{
    const struct llama_vocabulary *vocabulary = llama.model_get_vocab(state->model);
    bool has_it = llama.vocab_type(vocabulary) != LLAMA_NO_VOCABULARY && token >= 0 &&
                  token < llama.vocab_n_tokens(vocabulary);
    return has_it ? vocabulary : NULL;
}

static void record_token(int32_t token, uint64_t ticks)
{
    struct choice made = choice;
    choice = (struct choice){made.context, made.sequence, made.position};
    struct context *state = context_find(made.context);
    if (!state || state->as_draft)
        return;
    int32_t served = sequence_served(state, made.sequence);
    sequence_sampled(state, served);
    struct sequence *sequence = context_sequence(state, served);
    if (sequence->was_sampled && state->drawn_count + 2 <= COUNT_OF(state->drawn)) {
        state->drawn[state->drawn_count++] = sequence->sampled;
        state->drawn[state->drawn_count++] = token;
    }
    *sequence = (struct sequence){true, sequence->logits_told, true, token};

    sonde_request *request = context_request(state, served);
    sonde_sampling sampling = {
        .size = sizeof sampling,
        .temperature = made.has_temperature ? made.temperature : NAN,
        .top_k = made.has_top_k ? made.top_k : UNKNOWN,
        .probabilities = made.probabilities,
        .tokens = made.likeliest,
        .count = made.count,
    };
    const struct llama_vocabulary *vocabulary = vocabulary_with(state, token);
    bool is_last = vocabulary && llama.vocab_is_eog && llama.vocab_is_eog(vocabulary, token);
    recorder_sampled_at(ticks, request, made.position, token, is_last, &sampling);
    char text[EVENT_MAX_TEXT];
    int32_t size =
        vocabulary ? llama.token_to_piece(vocabulary, token, text, sizeof text, 0, true) : 0;
    sonde_decoded(request, token, text, (size_t)MAX(size, 0));
    delivery_sampled(made.context, served, made.position, token);
}

void sampling_settle(void)
{
    if (choice.made_at)
        record_token(choice.token, choice.made_at);
}

static void choose(int32_t token)
{
    choice.token = token;
    choice.made_at = recorder_now();
}

void sampling_serves(const struct llama_context *context, int32_t sequence, int32_t position)
{
    if (choice.context != context || choice.sequence != sequence || choice.position != position)
        sampling_settle();
    choice.context = context;
    choice.sequence = sequence;
    choice.position = position;
}

/* The one that the next token is for, or NULL. */
static sonde_request *request_served(void)
{
    struct context *state = context_find(choice.context);
    return state ? context_request(state, sequence_served(state, choice.sequence)) : NULL;
}

static void choose_unfollowed(int32_t token, const char *message, const char *hint)
{
    static atomic_bool told;
    int32_t wanted = sonde_token_to_follow(request_served());
    if (wanted != LLAMA_NO_TOKEN && wanted != token && !atomic_exchange(&told, true))
        recorder_notice("not-followed", true, message, hint);
    choose(token);
}

void sampling_backend_chose(int32_t token)
{
    choose_unfollowed(token, "The backend sampled its own tokens, which --follow cannot replace.",
                      "Record without -bs (--backend-sampling).");
}

static bool begin_sampling(void)
{
    if (in_sampling)
        return false;
    in_sampling = true;
    sonde_step_begin(request_served(), SONDE_STEP_SAMPLE, SONDE_NO_LAYER, NULL);
    return true;
}

static void end_sampling(const bool *begun)
{
    if (*begun) {
        sonde_step_end(NULL, NULL);
        in_sampling = in_chain = false;
    }
}

/* Without the signs that mark a sampler as idle, or as able to run on a backend. */
static const char *name_of(const struct llama_sampler *sampler)
{
    const char *name = llama.sampler_name(sampler);
    return name ? name + strspn(name, "?+-") : "sampler";
}

static void make_sampler(struct hooked_call *call, bool is_temperature, double value)
{
    if (!library_observes(&llama_library, call->real))
        return;
    struct setting *setting = registry_get(&settings, forward_call(call).pointer, sizeof *setting);
    if (setting) {
        setting->is_temperature = is_temperature;
        setting->value = value;
    }
}

HOOK(llama_sampler_init_top_k, int32_t k)
{
    make_sampler(call, false, MAX(k, 0));
}

HOOK(llama_sampler_init_temp, float temperature)
{
    make_sampler(call, true, temperature);
}

HOOK(llama_sampler_init_temp_ext, float temperature)
{
    make_sampler(call, true, temperature);
}

HOOK(llama_sampler_free, struct llama_sampler *sampler)
{
    struct setting *setting = registry_find(&settings, sampler);
    if (setting)
        registry_remove(setting, sizeof *setting);
}

/* By name too, in case a sampler was freed unseen and another took its address. */
static void note_setting(const struct llama_sampler *sampler, const char *name)
{
    bool is_temperature = starts_with(name, "temp");
    const struct setting *setting =
        is_temperature || strcmp(name, "top-k") == 0 ? registry_find(&settings, sampler) : NULL;
    if (setting && is_temperature && setting->is_temperature) {
        choice.has_temperature = true;
        choice.temperature = setting->value;
    } else if (setting && !is_temperature && !setting->is_temperature) {
        choice.has_top_k = true;
        choice.top_k = (int64_t)setting->value;
    }
}

/* A greedy sampler works out no probabilities, and leaves them all 0. */
static void note_likeliest(const struct llama_candidates *candidates)
{
    sonde_tensor row = {&candidates->items->probability,
                        SONDE_F32,
                        1,
                        {(int64_t)candidates->count},
                        {sizeof *candidates->items}};
    struct ranked top[LIKELIEST];
    bool are_known =
        recorder_wants_detail() && candidates->items[candidates->selected].probability > 0;
    choice.count = are_known ? tensor_top(&row, top, LIKELIEST) : 0;
    for (size_t i = 0; i < choice.count; i++) {
        choice.likeliest[i] = candidates->items[top[i].index].token;
        choice.probabilities[i] = top[i].value;
    }
}

/* The token to follow may have been filtered out, so it takes the chosen one's place. */
static void follow(struct llama_candidate *chosen)
{
    int32_t token = sonde_token_to_follow(request_served());
    if (token != LLAMA_NO_TOKEN)
        chosen->token = token;
}

HOOK(llama_sampler_apply, struct llama_sampler *sampler, struct llama_candidates *candidates)
{
    if (!sampler || (in_chain && !recorder_wants_detail()) ||
        !library_observes(&llama_library, call->real))
        return;
    __attribute__((cleanup(end_sampling))) const bool begun = begin_sampling();
    const char *name = name_of(sampler);
    note_setting(sampler, name);
    NAMED_STAGE_SCOPE(recorder_wants_detail() && strcmp(name, "chain") != 0, STAGE_SAMPLER,
                      recorder_name(name));
    bool is_outermost = !in_chain;
    in_chain = true;
    forward_call(call);
    in_chain = !is_outermost;
    if (is_outermost && (uint64_t)candidates->selected < candidates->count) {
        note_likeliest(candidates);
        follow(&candidates->items[candidates->selected]);
        if (begun)
            choose(candidates->items[candidates->selected].token);
    }
}

HOOK(llama_sampler_accept, struct llama_sampler *sampler, int32_t token)
{
    if (choice.made_at && !in_sampling)
        record_token(token, 0);
}

static int32_t sample(struct hooked_call *call)
{
    __attribute__((cleanup(end_sampling), unused)) const bool begun = begin_sampling();
    return forward_call(call).integer;
}

HOOK(llama_sampler_sample, struct llama_sampler *sampler, struct llama_context *context,
     int32_t index)
{
    if (!context_of(call->real, context))
        return;
    sampling_settle();
    results_prepare(context, index); /* that is part of the batch, not of sampling */
    record_token(sample(call), 0);
}

/* ik_llama.cpp has no chains. Each of these functions returns a token, and nothing accepts it. */
static void sample_directly(struct hooked_call *call, const struct llama_context *context)
{
    if (!in_sampling && context_find(context))
        choose_unfollowed(sample(call), "This fork samples where --follow cannot replace a token.",
                          "Record this run first, and have the other one follow it.");
}

#define DIRECT_SAMPLER(function)                  \
    HOOK(function, struct llama_context *context) \
    {                                             \
        sample_directly(call, context);           \
    }

DIRECT_SAMPLER(llama_sample_token)
DIRECT_SAMPLER(llama_sample_token_greedy)
DIRECT_SAMPLER(llama_sample_token_mirostat)
DIRECT_SAMPLER(llama_sample_token_mirostat_v2)
DIRECT_SAMPLER(llama_sample_token_adaptive_p)
DIRECT_SAMPLER(
    _Z27llama_sample_token_with_rngP13llama_contextP22llama_token_data_arrayRSt23mersenne_twister_engineImLm32ELm624ELm397ELm31ELm2567483615ELm11ELm4294967295ELm7ELm2636928640ELm15ELm4022730752ELm18ELm1812433253EE)
