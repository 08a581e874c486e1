/* What can be wrong with an inference. Traces hold the codes, not these numbers. */
#ifndef CORE_FORMAT_FAULTS_H
#define CORE_FORMAT_FAULTS_H

#include "core/common.h"

enum fault {
    FAULT_NAN,
    FAULT_INF,
    FAULT_VOCAB_OVERFLOW,
    FAULT_UNKNOWN_TOKEN,
    FAULT_SHAPE_MISMATCH,
    FAULT_GARBAGE_OUTPUT,
    FAULT_EXECUTION_FAILED,
    FAULT_BOS_DOUBLED,
    FAULT_BOS_MISSING,
    FAULT_REPEATED_TOKEN,
    FAULT_FLAT_LOGITS,
    FAULT_LIMIT
};

struct fault_kind {
    const char *code;
    bool is_warning;
    const char *hint;
};

extern const struct fault_kind fault_kinds[FAULT_LIMIT];

/* Also for a code that this version does not know. */
const char *fault_hint(struct text code);

#endif
