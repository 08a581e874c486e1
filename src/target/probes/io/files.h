/* What each descriptor stands for. It is looked up at its first use, and forgotten when it closes.
 */
#ifndef TARGET_PROBES_IO_FILES_H
#define TARGET_PROBES_IO_FILES_H

#include <stdatomic.h>

#include "core/format/io.h"

/* A file is one word: the id of its path, its enum io_device, and flags. 0 is for none. */
enum {
    FILE_PATH_MASK = (1 << 24) - 1,
    FILE_DEVICE_SHIFT = 24,
    FILE_DEVICE_MASK = 15,
    FILE_IS_SOCKET = 1 << 28,
    FILE_WAS_ACCEPTED = 1 << 29,
    FILE_IS_OWN = 1 << 30 /* Sonde's, and nothing more is known of it */
};

/* Higher descriptors are looked up at each use. */
enum {
    FILES_KEPT = 1 << 20
};

extern _Atomic(void *) files_table;

/* False in a child process that libc does not know of, and after files_give_up(). */
bool files_are_ours(void);

/* From now on no descriptor is known, and the probe makes no system call. */
void files_give_up(void);

uint32_t files_look_up(int descriptor);

static inline _Atomic uint32_t *files_place(int descriptor)
{
    _Atomic uint32_t *table = atomic_load_explicit(&files_table, memory_order_acquire);
    return table && (unsigned)descriptor < FILES_KEPT ? &table[descriptor] : NULL;
}

static inline uint32_t file_of(int descriptor)
{
    _Atomic uint32_t *place = files_place(descriptor);
    uint32_t file = place ? atomic_load_explicit(place, memory_order_relaxed) : 0;
    return LIKELY(file & FILE_PATH_MASK) ? file : files_look_up(descriptor);
}

/* Returns the descriptor. */
static inline int files_forget(int descriptor)
{
    _Atomic uint32_t *place = files_place(descriptor);
    if (place && atomic_load_explicit(place, memory_order_relaxed))
        atomic_store_explicit(place, 0, memory_order_relaxed);
    return descriptor;
}

void files_forget_from(unsigned first);

/* For a socket whose own address is the service's. Returns the descriptor. */
int files_accepted(int descriptor);

#endif
