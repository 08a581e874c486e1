/* The files whose functions have been patched in memory: see core/patch/protocol.h. */
#ifndef TARGET_PROBES_INTERPOSE_PATCHED_H
#define TARGET_PROBES_INTERPOSE_PATCHED_H

#include "core/patch/protocol.h"

/* The loader and the recorder give addresses as numbers. */
static inline void *memory_at(uintptr_t address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* Never changed or freed once it has been added. */
struct patched_file {
    const struct patched_file *next;
    uintptr_t base; /* what the loader has added to the file's addresses */
    uintptr_t start;
    uintptr_t end;
    struct patch_slot *slots;
    const struct patch *patches;
    size_t patch_count;
    const struct private_function *functions;
    size_t function_count;
};

/* By one thread at a time, before any of the file's patches is written. */
void patched_add(struct patched_file *file);

/* What to call in place of `function`, so that its hook does not run. */
void *patched_original(void *function);

/* The reverse: an address in the file that such a result stands for. Others stay as they are. */
const void *patched_home(const void *address);

/* Whether the address is in such a file, or stands for one that is. */
bool patched_holds(const void *address);

/* A function that dlsym() cannot find, in the file that holds `neighbour`, or with NULL in any. */
void *patched_private(const void *neighbour, const char *name);

#endif
