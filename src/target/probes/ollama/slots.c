/* Cuts a graph's rows into runs, and gives each a slot. */
#include "target/probes/ollama/slots.h"

#include "core/format/events.h"
#include "target/probes/interpose/registry.h"

/* llama.cpp's cache has an axis for the slots. */
static int slot_of_cell(const struct sighting *seen, size_t row)
{
    return (int)(sighting_cell(seen, row) / tensor_viewed(seen->store)->shape[1]);
}

static bool follows_on(const struct slot_finder *finder, const struct sighting *seen, size_t row)
{
    return finder->shares_cells ? sighting_attends(seen, row, sighting_cell(seen, row - 1))
                                : slot_of_cell(seen, row) == slot_of_cell(seen, row - 1);
}

static size_t cut_into_runs(const struct slot_finder *finder, const struct sighting *seen,
                            struct run *runs)
{
    size_t count = 0;
    for (size_t row = 0; row < seen->count; row++) {
        if (row > 0 && follows_on(finder, seen, row))
            runs[count - 1].count++;
        else if (count < (size_t)finder->slots)
            runs[count++] = (struct run){row, 1, UNKNOWN};
        else
            return 0;
    }
    return count;
}

static bool is_taken(const struct slot_finder *finder, int slot)
{
    return finder->latest[slot].graph == finder->graphs;
}

static int owner_of(const struct slot_finder *finder, int64_t cell)
{
    return (size_t)cell < finder->owner_capacity ? finder->owners[cell] - 1 : UNKNOWN;
}

/* The slot whose very last row it attends to. */
static int slot_continued(const struct slot_finder *finder, const struct sighting *seen, size_t row)
{
    int best = UNKNOWN;
    for (int slot = 0; slot < finder->slots; slot++) {
        int64_t cell = finder->latest[slot].cell;
        if (!is_taken(finder, slot) && owner_of(finder, cell) == slot &&
            sighting_attends(seen, row, cell) &&
            (best < 0 || finder->latest[slot].graph > finder->latest[best].graph))
            best = slot;
    }
    return best;
}

/* The slot that computed the start of its prompt. */
static int slot_reused(const struct slot_finder *finder, const struct sighting *seen, size_t row)
{
    for (int64_t cell = seen->first_cell + seen->mask->shape[0]; cell-- > seen->first_cell;) {
        int slot = owner_of(finder, cell);
        if (slot >= 0 && !is_taken(finder, slot) && sighting_attends(seen, row, cell))
            return slot;
    }
    return UNKNOWN;
}

/* The one that has waited longest is the least likely to be in use. */
static int slot_idle(const struct slot_finder *finder, const struct sighting *seen, size_t row)
{
    int oldest = 0;
    for (int slot = 1; slot < finder->slots; slot++)
        oldest = finder->latest[slot].graph < finder->latest[oldest].graph ? slot : oldest;
    return oldest;
}

static void set_owner(struct slot_finder *finder, const struct sighting *seen, struct run run)
{
    for (size_t row = run.first; row < run.first + run.count; row++) {
        int64_t cell = sighting_cell(seen, row);
        if ((size_t)cell < finder->owner_capacity)
            finder->owners[cell] = (uint16_t)(run.slot + 1);
        if (run.slot >= 0)
            finder->latest[run.slot].cell = cell;
    }
}

/* Those that go on from a slot choose first, so that no other takes it from them. */
static void choose_slots(struct slot_finder *finder, const struct sighting *seen, struct run *runs,
                         size_t count)
{
    static int (*const rules[])(const struct slot_finder *, const struct sighting *,
                                size_t) = {slot_continued, slot_reused, slot_idle};
    finder->graphs++;
    for (size_t i = 0; i < count; i++)
        set_owner(finder, seen, runs[i]); /* to none, since what these cells held is gone */
    for (size_t rule = 0; rule < COUNT_OF(rules); rule++) {
        for (struct run *run = runs; run < runs + count; run++) {
            if (run->slot < 0 && (run->slot = rules[rule](finder, seen, run->first)) >= 0)
                finder->latest[run->slot].graph = finder->graphs;
        }
    }
    for (size_t i = 0; i < count; i++)
        set_owner(finder, seen, runs[i]);
}

size_t slots_find(struct slot_finder *finder, const struct sighting *seen,
                  struct run runs[MAX_SLOTS])
{
    if (finder->slots == 1) {
        runs[0] = (struct run){0, seen->count, 0};
        return 1;
    }
    if (!seen->store)
        return 0;
    if (finder->shares_cells && (!seen->mask || !RESERVE(finder->owners, finder->owner_capacity,
                                                         (size_t)seen->store->shape[1])))
        return 0;
    size_t count = cut_into_runs(finder, seen, runs);
    if (finder->shares_cells)
        choose_slots(finder, seen, runs, count);
    for (struct run *run = runs; !finder->shares_cells && run < runs + count; run++) {
        run->slot = slot_of_cell(seen, run->first);
        if (run->slot < 0 || run->slot >= finder->slots)
            return 0;
    }
    return count;
}
