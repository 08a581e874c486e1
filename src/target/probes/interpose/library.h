/* The functions that a probe calls in the library that it observes. */
#ifndef TARGET_PROBES_INTERPOSE_LIBRARY_H
#define TARGET_PROBES_INTERPOSE_LIBRARY_H

#include <stdatomic.h>

#include "core/common.h"

struct import {
    const char *name; /* NULL ends the list */
    void *slot;       /* points to a function pointer */
    bool optional;
};

enum library_state {
    LIBRARY_UNSEEN,
    LIBRARY_USABLE,
    LIBRARY_REFUSED
};

struct library {
    const char *name;
    const struct import *imports;
    /* Optional. Runs once the imports are filled in, and returns what is wrong, or NULL. */
    const char *(*check)(void);

    enum library_state state;
    /* Functions that were asked about, with the answer in the lowest bit. Released by
     * library_decide(), acquired by library_observes(). There is room for the hooks of several
     * copies, since one that finds none is not recorded. */
    _Atomic uintptr_t verdicts[128];
};

typedef void *symbol_finder(const void *context, const char *name);

/* Fills in the imports from the first copy of the library that is offered, and warns once if that
 * is not usable. Returns whether this is that copy, and it is usable. */
bool library_adopt(struct library *library, symbol_finder *find, const void *context);

bool library_decide(struct library *library, const void *function);

/* Whether a call to `function`, the real one behind a hook, is to be recorded. */
static inline bool library_observes(struct library *library, const void *function)
{
    for (size_t i = 0; i < COUNT_OF(library->verdicts); i++) {
        uintptr_t verdict = atomic_load_explicit(&library->verdicts[i], memory_order_acquire);
        if (verdict >> 1 == (uintptr_t)function)
            return verdict & 1;
        if (verdict == 0)
            break;
    }
    return library_decide(library, function);
}

#endif
