/* Adds up the distances of a tensor's sources, row by row. */
#include "tool/diff/inherited.h"

#include <math.h>

#include "tool/dialect/tensor_names.h"

enum {
    LEAST_POSITIONS = 8 /* for quarters that have two each */
};

struct at_place {
    double distance;
    double source_size;
    size_t sources;
};

static struct at_place *add_up(const struct errors *errors, const tensor_list *sources)
{
    struct at_place *sums = allocate(errors->places, sizeof *sums);
    vector_each (source, sources) {
        const struct pair *end = (*source)->pairs + (*source)->count;
        for (const struct pair *pair = (*source)->pairs; pair < end; pair++) {
            if (pair->is_excused || pair->a->no_token)
                continue;
            sums[pair->place].distance += (double)pair->error * pair->size;
            sums[pair->place].source_size += pair->size;
            sums[pair->place].sources++;
        }
    }
    return sums;
}

static void fill(struct band *band, const struct shared_tensor *tensor, const struct at_place *sums,
                 size_t sources)
{
    bool is_rotation = is_rope(tensor->a->op.bytes) || is_rope(tensor->b->op.bytes);
    for (const struct pair *pair = tensor->pairs; pair < tensor->pairs + tensor->count; pair++) {
        const struct at_place *sum = &sums[pair->place];
        if (pair->is_excused || sum->sources != sources || !(pair->size > 0) ||
            pair->a->position < band->first || pair->a->position > band->last)
            continue;
        /* YaRN stretches a row, and its error with it. */
        double size =
            is_rotation && sum->source_size > 0 ? fmin(pair->size, sum->source_size) : pair->size;
        band->error += (double)pair->error * pair->error;
        band->inherited += pow(sum->distance / size, 2);
        band->count++;
    }
    band->error = sqrt(band->error / (double)MAX(band->count, 1));
    band->inherited = sqrt(band->inherited / (double)MAX(band->count, 1));
}

struct bands bands_of(const struct errors *errors, const struct shared_tensor *tensor,
                      const tensor_list *sources)
{
    struct bands bands = {{UINT32_MAX}};
    if (tensor->pairs->a->no_token)
        return bands;
    for (const struct pair *pair = tensor->pairs; pair < tensor->pairs + tensor->count; pair++) {
        bands.all.first = MIN(bands.all.first, pair->a->position);
        bands.all.last = MAX(bands.all.last, pair->a->position);
    }
    vector_each (source, sources)
        bands.has_wider_source |= (*source)->pairs->a->count != tensor->pairs->a->count;
    struct at_place *sums = add_up(errors, sources);
    fill(&bands.all, tensor, sums, sources->count);
    uint64_t positions = (uint64_t)bands.all.last - bands.all.first + 1;
    if (positions >= LEAST_POSITIONS) {
        uint32_t more = (uint32_t)(positions / 4 - 1);
        bands.early = (struct band){bands.all.first, bands.all.first + more};
        bands.late = (struct band){bands.all.last - more, bands.all.last};
        fill(&bands.early, tensor, sums, sources->count);
        fill(&bands.late, tensor, sums, sources->count);
    }
    release(sums);
    return bands;
}
