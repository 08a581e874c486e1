/* Remembers the shapes that each thread has recorded, so that only changes are. */
#include <stdlib.h>

#include "target/recorder/recorder.h"
#include "target/recorder/thread.h"

/* More than the nodes of the largest models. Ids that collide only repeat their shapes. */
enum {
    TOLD_SLOTS = 1 << 14
};

static pthread_key_t key;
static bool has_key;

__attribute__((constructor)) static void make_key(void)
{
    has_key = pthread_key_create(&key, free) == 0;
}

bool recorder_shape_is_news(uint32_t node, uint64_t hash)
{
    uint64_t *told = has_key ? pthread_getspecific(key) : NULL;
    if (!told && has_key) {
        int saved_errno = errno;
        told = calloc(TOLD_SLOTS, sizeof *told);
        if (pthread_setspecific(key, told) != 0) {
            free(told);
            told = NULL;
        }
        errno = saved_errno;
    }
    if (!told)
        return true;
    hash ^= (uint64_t)recorder_epoch() << 32 | node;
    uint64_t before = told[node % TOLD_SLOTS];
    told[node % TOLD_SLOTS] = hash;
    return hash != before;
}
