/* The process's definitions: names, graph nodes, models. recorder_define() adds to it. */
#ifndef TARGET_RECORDER_DICTIONARY_H
#define TARGET_RECORDER_DICTIONARY_H

#include "core/ring/ring.h"

/* Ids outlast a ring: a forked child and a second recording go on using them. So the dictionary is
 * the process's own, and the ring, if there is one, has a copy. */
void dictionary_mirror(struct ring *ring);

void dictionary_start_child(void);

#endif
