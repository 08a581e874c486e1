/* What to do about a server's troubles, in its runtime's own words. */
#ifndef TOOL_DIALECT_REMEDIES_H
#define TOOL_DIALECT_REMEDIES_H

#include "core/common.h"

enum remedy {
    REMEDY_PREFIX_CHANGED,
    REMEDY_EVICTED,
    REMEDY_EVICTED_BY_ALIKE,
    REMEDY_EVICTED_FROM_MEMORY,
    REMEDY_OTHER_SLOT,
    REMEDY_SLIDING_WINDOW,
    REMEDY_RECURRENT,
    REMEDY_CACHE_UNUSED,
    REMEDY_CACHE_RELOADED,
    REMEDY_SAVED_PROMPTS,
    REMEDY_CHECKPOINTS,
    REMEDY_NO_FREE_SLOT,
    REMEDY_QUEUED_BEHIND_PROMPT,
    REMEDY_NOT_ITS_TURN,
    REMEDY_NO_ROOM_IN_CACHE,
    REMEDY_PREEMPTED,
    REMEDY_STALLED,
    REMEDY_SHIFTED,
    REMEDY_CONTEXT_FULL,
    REMEDY_SHARED_CACHE_FULL,
    REMEDY_BATCH_TOO_SMALL,
    REMEDY_SLEPT,
    REMEDY_SWAPPED,
    REMEDY_SETTINGS_CHANGED,
    REMEDY_CHAT_SHORTENED,
    REMEDY_RELOADED, /* for a cause that is not known */
    REMEDY_LIMIT
};

/* `runtime` is a model's. */
bool is_llama_cpp(struct text runtime);
bool is_ollama(struct text runtime);
bool is_vllm(struct text runtime);

/* Each {} in the words becomes the number. */
const char *with_number(const char *words, uint64_t number);

const char *remedy_for(struct text runtime, enum remedy remedy, uint64_t number);

/* For what only Ollama's log tells. */
const char *ollama_remedy(enum remedy remedy, uint64_t number);

/* The runtime's own hint for a finding on speed that has this code, or else the `usual` one. */
const char *runtime_hint(struct text runtime, const char *code, const char *usual);

#endif
