/* Tells which rows of a graph belong together, and to which of a runner's slots.
 *
 * llama.cpp gives each slot a part of the KV cache, so a row's cell says whose it is. Ollama's own
 * engine deals the cells out as they are free. There a row belongs with the cells that it attends
 * to, and the slots' numbers are Sonde's own. */
#ifndef TARGET_PROBES_OLLAMA_SLOTS_H
#define TARGET_PROBES_OLLAMA_SLOTS_H

#include "target/probes/ollama/sighting.h"

enum {
    MAX_SLOTS = 256 /* llama.cpp's own limit */
};

/* Rows that follow each other in one slot. */
struct run {
    size_t first;
    size_t count;
    int slot;
};

struct slot_finder {
    int slots;
    bool shares_cells;
    uint64_t graphs;
    struct {
        uint64_t graph; /* the last that it was in, from 1 */
        int64_t cell;   /* of its last row there */
    } latest[MAX_SLOTS];
    uint16_t *owners; /* for each cell, the slot that last wrote it, + 1 */
    size_t owner_capacity;
};

/* Returns how many runs there are: 0 if the graph does not show them. */
size_t slots_find(struct slot_finder *finder, const struct sighting *seen,
                  struct run runs[MAX_SLOTS]);

#endif
