/* The names of steps, and filters on them. */
#include "core/format/steps.h"

#include <stdio.h>

static const struct {
    const char *name;
    const char *short_forms[5];
} steps[STEP_LIMIT] = {
    [STEP_NONE] = {"NONE"},
    [STEP_TOKENIZE] = {"TOKENIZE", {"TOKENISE", "TOKENIZER", "ENCODE"}},
    [STEP_EMBED] = {"EMBED", {"EMBEDDING", "EMBD"}},
    [STEP_BLOCK] = {"TRANSFORMER_BLOCK", {"TRANSFORMER", "BLOCK", "LAYER"}},
    [STEP_NORM] = {"LAYER_NORM", {"NORM", "RMS_NORM", "LN"}},
    [STEP_ATTENTION] = {"ATTENTION", {"ATTN"}},
    [STEP_FFN] = {"FFN", {"MLP", "FEED_FORWARD"}},
    [STEP_LM_HEAD] = {"LM_HEAD", {"HEAD", "LOGITS"}},
    [STEP_SAMPLE] = {"SAMPLE", {"SAMPLING", "SAMPLER"}},
    [STEP_DETOKENIZE] = {"DECODE", {"DETOKENIZE"}},
    [STEP_KERNEL] = {"KERNEL_LAUNCH", {"KERNEL", "LAUNCH"}},
    [STEP_BRICKS] = {"BRICK_PROFILE", {"BRICK", "BRICKS", "PROFILE"}},
};

const char *step_name(enum step step)
{
    return steps[step].name;
}

/* In any case, and with or without underscores and hyphens. Not toupper(), which in a Turkish
 * locale has no "I". */
static bool is_spelling_of(struct text word, const char *name)
{
    for (size_t i = 0; i < word.size; i++) {
        int letter = word.bytes[i] >= 'a' ? word.bytes[i] - 'a' + 'A' : word.bytes[i];
        if (letter == '_' || letter == '-')
            continue;
        name += *name == '_';
        if (*name == '\0' || *name++ != letter)
            return false;
    }
    return *name == '\0';
}

static step_set steps_named(struct text word)
{
    static const step_set BLOCK_PARTS = 1 << STEP_NORM | 1 << STEP_ATTENTION | 1 << STEP_FFN;
    if (is_spelling_of(word, "ALL"))
        return UINT32_MAX;
    for (enum step step = STEP_TOKENIZE; step < STEP_LIMIT; step++) {
        bool matches = is_spelling_of(word, steps[step].name);
        for (const char *const *form = steps[step].short_forms; *form; form++)
            matches |= is_spelling_of(word, *form);
        if (matches)
            return 1U << step | (step == STEP_BLOCK ? BLOCK_PARTS : 0);
    }
    return 0;
}

bool steps_parse(const char *filter, step_set *left_out, char problem[STEPS_PROBLEM_SIZE])
{
    static const char separators[] = ", \t\r\n";
    step_set chosen = 0;
    for (const char *at = filter ? filter : ""; *(at += strspn(at, separators));) {
        struct text word = {at, strcspn(at, separators)};
        step_set named = steps_named(word);
        if (!named) {
            word = text_prefix(word, 64);
            snprintf(problem, STEPS_PROBLEM_SIZE,
                     "unknown step '%.*s'; choose from tokenize, embed, block, norm, attention, "
                     "ffn, lm_head, sample, decode, kernel and bricks",
                     (int)word.size, word.bytes);
            return false;
        }
        chosen |= named;
        at += word.size;
    }
    *left_out = chosen ? ~chosen & ((1U << STEP_LIMIT) - 2) : 0;
    return true;
}
