/* Turns the names of the tensors that an engine's operation reads into their places in the pass. */
#include <stdlib.h>

#include "core/hash.h"
#include "target/recorder/engine/engine.h"

enum {
    NAMES_KEPT = 1024,
    MAX_INPUTS = 16
};

struct named {
    uint64_t hash;
    uint64_t pass;
    uint64_t order;
    uint32_t node;
    bool is_told;
};

/* A thread's latest tensors, in a ring. */
struct latest {
    size_t count;
    struct named items[NAMES_KEPT];
};

static pthread_key_t key;
static bool has_key;

__attribute__((constructor)) static void make_key(void)
{
    has_key = pthread_key_create(&key, free) == 0;
}

static struct latest *latest_of_thread(void)
{
    struct latest *latest = has_key ? pthread_getspecific(key) : NULL;
    if (latest || !has_key)
        return latest;
    int saved_errno = errno;
    latest = calloc(1, sizeof *latest);
    if (pthread_setspecific(key, latest) != 0) {
        free(latest);
        latest = NULL;
    }
    errno = saved_errno;
    return latest;
}

static struct named *find(struct latest *latest, uint64_t pass, const char *name)
{
    uint64_t hash = hash_bytes(name, strlen(name));
    for (size_t age = 1; age <= MIN(latest->count, (size_t)NAMES_KEPT); age++) {
        struct named *named = &latest->items[(latest->count - age) % NAMES_KEPT];
        if (named->hash == hash && named->pass == pass)
            return named;
    }
    return NULL;
}

/* A tensor that names no inputs is told only once another reads it. */
static void tell(struct latest *latest, const struct row_place *place, const char *const *inputs)
{
    int64_t earlier[MAX_INPUTS];
    size_t count = 0;
    bool are_all = true;
    for (; *inputs; inputs++) {
        struct named *input = count < MAX_INPUTS ? find(latest, place->pass, *inputs) : NULL;
        are_all &= input != NULL;
        if (!input)
            continue;
        if (!input->is_told)
            EMIT(INPUTS, inputs, input->node, input->pass, input->order);
        input->is_told = true;
        earlier[count++] = (int64_t)(place->order - input->order);
    }
    EMIT(INPUTS, inputs, place->node, place->pass, place->order, {earlier, count},
         are_all ? INPUTS_ARE_ALL : 0);
}

void inputs_of_tensor(const struct row_place *place, const char *name, const char *const *inputs)
{
    struct latest *latest =
        recorder_session()->tensors != TENSORS_WATCH ? latest_of_thread() : NULL;
    if (!latest)
        return;
    if (inputs)
        tell(latest, place, inputs);
    latest->items[latest->count++ % NAMES_KEPT] = (struct named){
        hash_bytes(name, strlen(name)), place->pass, place->order, place->node, inputs != NULL};
}
