/* Each fault's code, and what to check. */
#include "core/format/faults.h"

const struct fault_kind fault_kinds[FAULT_LIMIT] = {
    [FAULT_NAN] = {"nan", false,
                   "Find the first step with a finite input, and check its weights, its divisions "
                   "(a norm's epsilon, a softmax over a fully masked row), and any Inf before it."},
    [FAULT_INF] = {"inf", false,
                   "Check for values past f16's 65504, a missing scale or norm, and a softmax that "
                   "does not subtract its maximum."},
    [FAULT_VOCAB_OVERFLOW] =
        {"vocab-overflow", false,
         "Check that the tokenizer belongs to this model, and that the sampler "
         "reads no more logits than the vocabulary has."},
    [FAULT_UNKNOWN_TOKEN] = {"unknown-token", false,
                             "Check the tokenizer's byte fallback and pre-tokenizer, and that the "
                             "text is UTF-8."},
    [FAULT_SHAPE_MISMATCH] = {"shape-mismatch", false,
                              "Check the model's description against its file, and look for a "
                              "transposed tensor: the width comes last."},
    [FAULT_GARBAGE_OUTPUT] = {"garbage-output", false,
                              "Check the order and types of the weights, RoPE, the chat template, "
                              "and that the tokenizer belongs to this model."},
    [FAULT_EXECUTION_FAILED] = {"execution-failed", false,
                                "Check the cause that the engine gave, and the steps just before."},
    [FAULT_BOS_DOUBLED] = {"bos-doubled", true,
                           "Check whether both the chat template and the tokenizer add it."},
    [FAULT_BOS_MISSING] = {"bos-missing", true,
                           "Check that the prompt is tokenized with its special tokens added."},
    [FAULT_REPEATED_TOKEN] = {"repeated-token", true,
                              "Check that the position advances and the KV cache is written, and "
                              "that the end-of-text token is not ignored."},
    [FAULT_FLAT_LOGITS] = {"flat-logits", true,
                           "Check that the final norm and the output weights are loaded, and that "
                           "the hidden state is not all zeros."},
};

const char *fault_hint(struct text code)
{
    for (int i = 0; i < FAULT_LIMIT; i++) {
        if (text_equal(code, text_of(fault_kinds[i].code)))
            return fault_kinds[i].hint;
    }
    return "A newer Sonde can say more.";
}
