/* Tells a draft model's context from its target's, and times the drafting.
 *
 * A context that computes inside the common library's speculative calls drafts for the one that
 * computed last outside them, and numbers its sequences alike. Some programs run their draft
 * outside those calls, or link them statically. Those give the target its prompt first. */
#include "target/probes/llama/drafts.h"

#include "target/probes/interpose/hook.h"
#include "target/recorder/recorder.h"

static bool has_draft_model;
static bool drafts_trees;
static bool drafts_with_prompt;

static THREAD_LOCAL bool is_drafting;
static THREAD_LOCAL bool has_named_drafter; /* in this call for a draft */
static THREAD_LOCAL const struct llama_context *target;

__attribute__((constructor)) static void recognize_program(int argc, char **argv)
{
    const char *name = argc > 0 ? basename(argv[0]) : "";
    drafts_trees = strcmp(name, "llama-speculative") == 0;
    drafts_with_prompt = strcmp(name, "llama-speculative-simple") == 0;
    has_draft_model = drafts_trees || drafts_with_prompt;
    for (int i = 1; i < argc && strcmp(name, "llama-server") == 0; i++)
        has_draft_model |= strcmp(argv[i], "-md") == 0 || strcmp(argv[i], "--model-draft") == 0 ||
                           strcmp(argv[i], "--spec-draft-model") == 0;
}

struct context *draft_target(struct context *state, const struct llama_context *context)
{
    struct context *owner = context_find(target);
    owner = owner && owner->is_target ? owner : NULL; /* its address may be another's by now */
    if (owner ? state != owner && (is_drafting || has_draft_model) : is_drafting)
        context_drafts(state);
    /* The branches of a tree are sequences of their own, for one request. Older servers give each
     * slot a context of the draft model, in order. */
    bool is_of_one_slot = state->as_draft && owner && owner->model != state->model;
    for (size_t i = 0; i < state->batch.count && (drafts_trees || is_of_one_slot); i++) {
        int32_t *sequence = &state->batch.items[i].sequence;
        *sequence = drafts_trees ? 0 : *sequence ? *sequence : state->ordinal;
    }
    if (state->as_draft)
        return owner;
    state->is_target = true;
    target = context;
    return state;
}

bool draft_follows_prompt(struct context *context, const struct entry *entries, size_t count)
{
    return drafts_with_prompt && !context->as_draft && count > 1 && entries->is_output &&
           !context_sequence(context, entries->sequence)->was_sampled;
}

/* A draft that follows the prompt is checked before the request has any token. */
uint32_t draft_pass_kind(struct context *owner, int32_t sequence)
{
    bool has_checked =
        drafts_with_prompt && owner && context_history(owner, sequence)->draft_position;
    return has_checked ? SONDE_PASS_DECODE : SONDE_PASS_AUTO;
}

static void restore(const bool *was_drafting)
{
    is_drafting = *was_drafting;
}

static void draft(struct hooked_call *call)
{
    __attribute__((cleanup(restore), unused)) const bool was_drafting = is_drafting;
    is_drafting = true;
    forward_call(call);
}

/* common_speculative_begin, _draft and _process, of which newer builds have the last. */
HOOK(_Z24common_speculative_beginP18common_speculativeiRKSt6vectorIiSaIiEE)
{
    draft(call);
}

HOOK(_Z24common_speculative_draftP18common_speculative, const void *speculation)
{
    STAGE_SCOPE(speculation && SONDE_RECORDING(), STAGE_DRAFT, "draft");
    has_named_drafter = false;
    draft(call);
    has_named_drafter = true;
}

HOOK(_Z26common_speculative_processP18common_speculativeRK11llama_batch)
{
    draft(call);
}

HOOK(_Z26common_speculative_processP18common_speculativeRK12common_batch)
{
    draft(call);
}

/* The lookups of n-grams. Their names tell a reader which flags apply (tool/dialect/drafters.c). */
static void look_up(struct hooked_call *call, const char *name)
{
    NAMED_STAGE_SCOPE(SONDE_RECORDING(), STAGE_DRAFT, recorder_name(name));
    forward_call(call);
}

HOOK(_Z25common_ngram_simple_draftRK26common_ngram_simple_configRKSt6vectorIiSaIiEEi)
{
    look_up(call, "ngram-simple");
}

HOOK(_Z22common_ngram_map_draftR16common_ngram_mapRKSt6vectorIiSaIiEEiRS3_)
{
    look_up(call, "ngram-map");
}

/* It is called for each token of a draft. */
HOOK(_ZNK16common_ngram_mod3getEPKi)
{
    if (is_drafting && !has_named_drafter)
        look_up(call, "ngram-mod");
    has_named_drafter = true;
}

HOOK(
    _Z24common_ngram_cache_draftRSt6vectorIiSaIiEES2_iiiRSt13unordered_mapI12common_ngramS3_IiiSt4hashIiESt8equal_toIiESaISt4pairIKiiEEE26common_ngram_hash_functionS7_IS4_ESaIS9_IKS4_SD_EEESK_SK_)
{
    look_up(call, is_drafting ? "ngram-cache" : "lookup");
}
