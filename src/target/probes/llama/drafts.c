/* Hooks the speculative decoding of llama.cpp's common library. A context that computes inside
 * those calls drafts for the one that computed last outside them, and numbers its sequences alike.
 */
#include "target/probes/llama/drafts.h"

#include "target/probes/interpose/hook.h"
#include "target/recorder/recorder.h"

static THREAD_LOCAL bool is_drafting;
static THREAD_LOCAL const struct llama_context *target;

struct context *draft_target(struct context *state, const struct llama_context *context)
{
    if (is_drafting && context != target)
        context_drafts(state);
    if (state->as_draft)
        return context_find(target);
    target = context;
    return state;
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
    draft(call);
}

HOOK(_Z26common_speculative_processP18common_speculativeRK11llama_batch)
{
    draft(call);
}

HOOK(_Z26common_speculative_processP18common_speculativeRK12common_batch)
{
    draft(call);
}
