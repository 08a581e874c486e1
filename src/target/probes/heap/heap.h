/* Counts the program's allocations. */
#ifndef TARGET_PROBES_HEAP_HEAP_H
#define TARGET_PROBES_HEAP_HEAP_H

#include "core/common.h"

/* Returns the block, which may be NULL. One that is known already is not counted again, so a
 * wrapper need not know whether its real function calls another. */
void *heap_allocated(void *block, size_t size, const void *caller);

/* Before the block is given back. Does nothing for one that is not known. */
void heap_freeing(void *block);

#endif
