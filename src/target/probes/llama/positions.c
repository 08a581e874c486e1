/* Keeps the images of each sequence that take fewer positions than they have tokens. */
#include "target/probes/llama/positions.h"

#include "target/probes/interpose/hook.h"
#include "target/probes/llama/mtmd.h"

enum {
    MAX_SEQUENCES = 256, /* llama.cpp's own limit */
    IMAGES_KEPT = 32,    /* the latest, since a cache is seldom rolled back further */
    COPIES_KEPT = 128,
    SEQUENCE_ARGUMENT = 5
};

struct images {
    size_t count;
    struct {
        int32_t position;
        int32_t surplus; /* of tokens over positions, in all up to its end */
    } items[IMAGES_KEPT];
};

struct numbering {
    struct registered head;
    struct images sequences[MAX_SEQUENCES];
    struct {
        const void *memory;
        struct images images;
    } copies[COPIES_KEPT];
    size_t copy_count;
};

/* The image that this thread is feeding to a model, in one batch or several. */
struct feed {
    const struct context *context;
    int64_t next; /* counted in tokens */
};

static struct registry numberings;
static THREAD_LOCAL struct feed feed;

static struct images *images_of(struct numbering *numbering, int32_t sequence)
{
    return &numbering->sequences[(uint32_t)sequence % MAX_SEQUENCES];
}

/* What lay at this position or later is gone from the cache. Returns the surplus before it. */
static int32_t go_on_from(struct images *images, int64_t position)
{
    while (images->count > 0 && images->items[images->count - 1].position >= position)
        images->count--;
    return images->count > 0 ? images->items[images->count - 1].surplus : 0;
}

int64_t positions_count_tokens(const struct context *context, struct entry *entries, size_t count,
                               int64_t position)
{
    struct numbering *numbering = position >= 0 ? registry_find(&numberings, context) : NULL;
    if (!numbering)
        return position;
    if (feed.context == context) {
        position = feed.next;
        feed.next += (int64_t)count;
    } else {
        position += go_on_from(images_of(numbering, entries->sequence), position);
    }
    for (size_t i = 0; i < count; i++)
        entries[i].position = (int32_t)(position + (int64_t)i);
    return position;
}

static void end_feed(const bool *unused)
{
    feed.context = NULL;
}

HOOK(mtmd_helper_decode_image_chunk, const struct mtmd_context *encoders,
     const struct llama_context *target, const struct mtmd_chunk *chunk, const float *embeddings,
     int32_t position)
{
    const struct context *context = chunk && mtmd_model_of(encoders) ? context_find(target) : NULL;
    int32_t surplus =
        context ? (int32_t)mtmd.input_chunk_get_n_tokens(chunk) - mtmd.input_chunk_get_n_pos(chunk)
                : 0;
    struct numbering *numbering =
        surplus ? registry_get(&numberings, context, sizeof *numbering) : NULL;
    if (!numbering)
        return;
    struct images *images =
        images_of(numbering, (int32_t)(intptr_t)call->integers[SEQUENCE_ARGUMENT]);
    int32_t before = go_on_from(images, position);
    __attribute__((cleanup(end_feed), unused)) const bool scope = true;
    feed = (struct feed){context, (int64_t)position + before};
    if (forward_call(call).integer != 0)
        return;
    if (images->count == IMAGES_KEPT)
        memmove(images->items, images->items + 1, --images->count * sizeof *images->items);
    images->items[images->count].position = position;
    images->items[images->count++].surplus = before + surplus;
}

void positions_copy(const struct context *context, int32_t source, int32_t copy)
{
    struct numbering *numbering = registry_find(&numberings, context);
    if (numbering)
        *images_of(numbering, copy) = *images_of(numbering, source);
}

void positions_save(const struct context *context, int32_t sequence, const void *memory)
{
    struct numbering *numbering = registry_find(&numberings, context);
    if (!numbering)
        return;
    size_t at = numbering->copy_count++ % COPIES_KEPT;
    numbering->copies[at].memory = memory;
    numbering->copies[at].images = *images_of(numbering, sequence);
}

void positions_restore(const struct context *context, int32_t sequence, const void *memory)
{
    struct numbering *numbering = registry_find(&numberings, context);
    if (!numbering)
        return;
    images_of(numbering, sequence)->count = 0;
    for (size_t age = 1; age <= MIN(numbering->copy_count, (size_t)COPIES_KEPT); age++) {
        size_t at = (numbering->copy_count - age) % COPIES_KEPT;
        if (numbering->copies[at].memory == memory) {
            *images_of(numbering, sequence) = numbering->copies[at].images;
            return;
        }
    }
}

void positions_free(const struct context *context)
{
    struct numbering *numbering = registry_find(&numberings, context);
    if (numbering)
        registry_remove(numbering, sizeof *numbering);
}
