/* Takes the public structs that begin with their size. */
#ifndef TARGET_RECORDER_SIZED_H
#define TARGET_RECORDER_SIZED_H

#include <stdatomic.h>

#include "core/sized.h"

/* Says, on standard error and in the trace, that a struct was refused, unless `was_said`. */
__attribute__((cold)) void sized_refuse(const char *type, atomic_bool *was_said);

/* Copies `given` to `known`, or zeroes that, says why once, and is false. It leaves errno alone. */
#define TAKE_SIZED(type, known, given)                            \
    __extension__({                                               \
        static atomic_bool was_said_;                             \
        type *known_ = (known);                                   \
        bool is_taken_ = copy_sized(known_, sizeof(type), given); \
        if (UNLIKELY(!is_taken_))                                 \
            sized_refuse(#type, &was_said_);                      \
        is_taken_;                                                \
    })

#endif
