/* memory-growth, and what grew. */
#include "tool/analysis/bottlenecks/bottlenecks.h"
#include "tool/analysis/heap/sites.h"
#include "tool/analysis/system/system.h"
#include "tool/base/units.h"
#include "tool/dialect/remedies.h"

/* Growth must be large, and go on through every quarter of the decoding: buffers that are touched
 * once are no leak. The quarters are of the batches, since a server may idle for most of its time.
 */
static const double LEAST_GROWTH = 32e6;
static const double LEAST_GROWTH_SHARE = 0.05;
static const double LEAST_IN_A_QUARTER = 0.08;
/* What is named must be so much of the growth. */
static const double LEAST_SAVED_SHARE = 0.5;
static const double LEAST_SITE_SHARE = 0.25;
enum {
    QUARTERS = 4,
    MOST_EXTENTS = 1 << 12,
    MOST_SERVERS = 64
};

struct extent {
    uint64_t start;
    uint64_t end;
};

/* The memory that a server has copied its slots to. Sonde does not see a copy being freed, but its
 * address is then used again. So a cache that has reached its limit covers no more. */
struct saved {
    uint64_t process;
    VECTOR(struct extent) extents; /* in order, and apart */
    uint64_t prompt_bytes;
    uint64_t checkpoint_bytes;
};

struct growth {
    VECTOR(struct saved) servers;
    struct sites *sites;
};

/* Returns how many bytes were not covered before. */
static uint64_t cover(struct saved *saved, struct extent added)
{
    size_t first = 0;
    size_t count = saved->extents.count;
    while (first < count && saved->extents.items[first].end < added.start)
        first++;
    size_t end = first;
    uint64_t covered = 0;
    for (; end < count && saved->extents.items[end].start <= added.end; end++) {
        struct extent old = saved->extents.items[end];
        covered += old.end - old.start;
        added = (struct extent){MIN(added.start, old.start), MAX(added.end, old.end)};
    }
    if (end == first && count == MOST_EXTENTS)
        return 0;
    vector_push(&saved->extents);
    struct extent *extents = saved->extents.items;
    memmove(extents + first + 1, extents + end, (count - end) * sizeof *extents);
    extents[first] = added;
    saved->extents.count = count - (end - first) + 1;
    return added.end - added.start - covered;
}

static struct saved *saved_by(const struct growth *growth, uint64_t process)
{
    vector_each (saved, &growth->servers) {
        if (saved->process == process)
            return saved;
    }
    return NULL;
}

static void on_slot(void *state, const struct track *track, const struct event *event)
{
    struct growth *growth = state;
    const struct slot_event *slot = &event->fields->slot;
    struct extent extent = {slot->address, slot->address + (uint64_t)MAX(slot->amount, 0)};
    if (slot->change != SLOT_SAVED || extent.start == 0 || extent.end <= extent.start)
        return;
    if (!saved_by(growth, track->process->id.number) && growth->servers.count < MOST_SERVERS)
        vector_push(&growth->servers)->process = track->process->id.number;
    struct saved *saved = saved_by(growth, track->process->id.number);
    if (saved)
        *(event->is_checkpoint ? &saved->checkpoint_bytes : &saved->prompt_bytes) +=
            cover(saved, extent);
}

static void *begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_SLOT, 0};
    struct growth *growth = NEW(struct growth);
    growth->sites = sites_begin(analysis);
    trace_observe(analysis->trace, (struct observer){growth, .on_kind = on_slot, .kinds = kinds});
    return growth;
}

static double rise(const struct system_point *first, const struct system_point *last)
{
    return (double)last->sample.anonymous - (double)first->sample.anonymous;
}

/* From `first` until a share of the decode batches was done. It is taken to be even between
 * samples. */
static double rise_until(const struct system_point *first, const struct system_point *last,
                         double share)
{
    double decodes = (double)first->decodes + share * (double)(last->decodes - first->decodes);
    const struct system_point *after = first + 1;
    while ((double)after->decodes < decodes)
        after++;
    const struct system_point *before = after - 1;
    double part = (decodes - (double)before->decodes) / (double)(after->decodes - before->decodes);
    return rise(first, before) + part * rise(before, after);
}

/* Where samples are few, one jump between two of them would pass for growth in several quarters. */
static unsigned count_steps(const struct system_point *first, const struct system_point *last,
                            double step)
{
    unsigned steps = 0;
    for (const struct system_point *point = first; point <= last; point++) {
        if (rise(first, point) >= step) {
            first = point;
            steps++;
        }
    }
    return steps;
}

static bool grows_steadily(const struct system_point *first, const struct system_point *last)
{
    double bytes = rise(first, last);
    if (last->decodes <= first->decodes || bytes < LEAST_GROWTH ||
        bytes < LEAST_GROWTH_SHARE * (double)first->sample.anonymous)
        return false;
    double before = 0;
    for (unsigned quarter = 1; quarter <= QUARTERS; quarter++) {
        double risen = rise_until(first, last, (double)quarter / QUARTERS);
        if (risen - before < LEAST_IN_A_QUARTER * bytes)
            return false;
        before = risen;
    }
    return count_steps(first, last, LEAST_IN_A_QUARTER * bytes) >= QUARTERS;
}

static const char *hint_for(const struct analysis *analysis, const struct saved *saved,
                            const char *site)
{
    if (saved)
        return remedy_for(trace_main_model(analysis->trace)->about.runtime,
                          saved->prompt_bytes >= saved->checkpoint_bytes ? REMEDY_SAVED_PROMPTS
                                                                         : REMEDY_CHECKPOINTS,
                          0);
    return site ? "If that is no cache that is meant to grow, it is a leak. `--view heap` shows "
                  "its callers."
                : "If no cache is meant to grow, that is a leak. `sonde record --heap` shows what "
                  "stays allocated, and from where.";
}

static void finish(const struct analysis *analysis, void *state)
{
    struct growth *growth = state;
    const struct timeline *main = system_main_timeline(analysis->system);
    if (!main || main->first_decode == 0)
        return;
    const struct system_point *first = point_after(main, main->first_decode);
    const struct system_point *last = point_before(main, main->last_batch);
    if (!grows_steadily(first, last))
        return;
    double bytes = rise(first, last);
    double ns = (double)(last->time - first->time);
    string_builder message = {0};
    append_format(&message,
                  "Anonymous memory grew steadily while tokens were decoded: from %s to %s in %s.",
                  show_scaled((double)first->sample.anonymous, "B"),
                  show_scaled((double)last->sample.anonymous, "B"), show_duration(ns));

    const struct saved *saved = saved_by(growth, main->process);
    double saved_bytes =
        saved ? MIN((double)saved->prompt_bytes + (double)saved->checkpoint_bytes, bytes) : 0;
    saved = saved_bytes >= LEAST_SAVED_SHARE * bytes ? saved : NULL;
    bool is_of_prompts = saved && saved->prompt_bytes >= saved->checkpoint_bytes;
    if (saved)
        append_format(&message, " About %s of that is the server's prompt cache%s.",
                      show_scaled(saved_bytes, "B"),
                      is_of_prompts ? ", which keeps earlier conversations"
                                    : ", most of it in checkpoints");
    double site_bytes = 0;
    const char *site = sites_most_grown(growth->sites, LEAST_SITE_SHARE * bytes, &site_bytes);
    if (site)
        append_format(&message, " About %s was allocated in %s.",
                      show_scaled(MIN(site_bytes, bytes), "B"), site);

    struct finding *finding = bottleneck(analysis, "memory-growth", UNMEASURED, 0, message.items,
                                         hint_for(analysis, saved, site));
    finding_fact(finding, "growth_bytes", uint_value((uint64_t)bytes));
    finding_fact(finding, "bytes_per_s", ratio_value(bytes * 1e9, ns));
    finding_fact(finding, "cause",
                 value_if(saved, string_value(is_of_prompts ? "prompt cache" : "checkpoints")));
    finding_fact(finding, "cache_bytes", value_if(saved, uint_value((uint64_t)saved_bytes)));
    finding_fact(finding, "site", string_value(site));
}

const struct detector growth_detector = {begin, finish};
