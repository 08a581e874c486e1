/* cold-load, paging and memory-growth. */
#include "tool/analysis/bottlenecks/bottlenecks.h"
#include "tool/analysis/system/system.h"
#include "tool/base/units.h"

static const double MOST_CACHED = 0.5;
static const double LEAST_LOAD_SHARE = 0.05; /* a server's load does not matter */
static const double LEAST_SHARE_OF_READS = 0.1;

/* Libraries are paged in too, on a first run. So faults that name no weight must be many. */
static const double LEAST_NAMED_BYTES = 256e3;
static const double LEAST_UNNAMED_BYTES = 64e6;

/* Growth must be large, and go on through every quarter of the decoding: buffers that are touched
 * once are no leak. */
static const double LEAST_GROWTH = 32e6;
static const double LEAST_GROWTH_SHARE = 0.05;
static const double LEAST_IN_A_QUARTER = 0.08;
enum {
    QUARTERS = 4
};

static void find_cold_load(const struct analysis *analysis)
{
    const struct system *system = analysis->system;
    struct value cached = result_get(analysis->result, "model_cached_share");
    /* Without prefetching, the file comes in during the warm-up. */
    const struct phase_usage *warmup = &system->phases[ACTIVITY_WARMUP];
    double ns = (double)analysis->overview->load_ns + (double)warmup->faulting_ns;
    double whole_ns = ns + inference_ns(analysis);
    const struct phase_usage *load = &system->phases[ACTIVITY_LOAD];
    uint64_t bytes = load->usage.disk_read + warmup->usage.disk_read;
    double size = 0;
    vector_each (known, &system->files)
        size += (double)known->file.bytes;
    /* Of another user's file the kernel does not say what is cached. */
    bool is_cold = cached.type == VALUE_NULL ? size > 0 && (double)bytes >= (1 - MOST_CACHED) * size
                                             : cached.real <= MOST_CACHED;
    /* A first run also reads libraries, which may far outweigh a small model. */
    bool is_to_blame = size >= LEAST_SHARE_OF_READS * (double)bytes;
    if (!is_cold || !is_to_blame || ns <= LEAST_LOAD_SHARE * whole_ns)
        return;
    const char *path = trace_name(analysis->trace, system->files.items->path).bytes;
    struct finding *finding = bottleneck(
        analysis, "cold-load", ns, whole_ns,
        format("%s of %s was in the page cache. Loading took %s, %s of loading and inference%s.",
               cached.type == VALUE_NULL ? "Little" : format("Only %s", show_share(cached.real)),
               basename(path), show_duration(ns), show_share(ns / whole_ns),
               bytes ? format(", and read %s from the disk", show_scaled((double)bytes, "B")) : ""),
        "The next run is warm if memory can hold the file. To load it ahead of time, `cat` it to "
        "/dev/null; else keep the model loaded, or put it on a faster disk.");
    finding_fact(finding, "path", string_value(path));
    finding_fact(finding, "cached_share", cached);
    finding_fact(finding, "disk_read_bytes", value_if(load->count > 0, uint_value(bytes)));
}

static void find_paging(const struct analysis *analysis)
{
    struct phase_usage sum = {0};
    double ns = 0; /* of the batches with faults, over what the others took */
    for (enum activity activity = ACTIVITY_PREFILL; activity <= ACTIVITY_DECODE; activity++) {
        const struct phase_usage *phase = &analysis->system->phases[activity];
        double clean = (double)(phase->count - phase->faulting);
        double usual_ns = clean > 0 ? (double)(phase->ns - phase->faulting_ns) / clean : 0;
        ns += MAX((double)phase->faulting_ns - usual_ns * (double)phase->faulting, 0);
        sum.faulting += phase->faulting;
        sum.paged_bytes += phase->paged_bytes;
        sum.usage.major_faults += phase->usage.major_faults;
        sum.usage.disk_read += phase->usage.disk_read;
    }
    if (sum.faulting == 0 || ((double)sum.paged_bytes < LEAST_NAMED_BYTES &&
                              (double)sum.usage.disk_read < LEAST_UNNAMED_BYTES))
        return;
    const struct paged_weight *largest = NULL;
    vector_each (weight, &analysis->system->paged) {
        if (weight->place.token >= 0 && (!largest || weight->bytes > largest->bytes))
            largest = weight;
    }
    const char *name = largest ? trace_name(analysis->trace, largest->name).bytes : NULL;
    struct finding *finding = bottleneck(
        analysis, "paging", ns, inference_ns(analysis),
        format("%s waited for the disk, which cost up to %s: %s, and %s read.%s",
               show_plural(sum.faulting, "batch"), show_part(analysis, ns),
               show_plural(sum.usage.major_faults, "major fault"),
               show_scaled((double)sum.usage.disk_read, "B"),
               largest ? format(" The most at once was %s of %s, during token %lld.",
                                show_scaled((double)largest->bytes, "B"), name,
                                (long long)largest->place.token)
                       : ""),
        "Memory is short, or the model was not prefetched. Free some, take a smaller quantisation "
        "or context, or pin the weights with --mlock. `--view system` lists them.");
    finding_fact(finding, "major_faults", uint_value(sum.usage.major_faults));
    finding_fact(finding, "disk_read_bytes", uint_value(sum.usage.disk_read));
    finding_fact(finding, "weight", string_value(name));
    finding_fact(finding, "token", count_value(largest ? largest->place.token : UNKNOWN));
}

static void find_growth(const struct analysis *analysis)
{
    const struct timeline *main = system_main_timeline(analysis->system);
    if (!main || main->first_decode == 0)
        return;
    const struct system_point *first = point_after(main, main->first_decode);
    const struct system_point *last = point_before(main, main->last_batch);
    double growth = (double)last->sample.anonymous - (double)first->sample.anonymous;
    if (last <= first || growth < LEAST_GROWTH ||
        growth < LEAST_GROWTH_SHARE * (double)first->sample.anonymous)
        return;
    const struct system_point *before = first;
    for (uint64_t quarter = 1; quarter <= QUARTERS; quarter++) {
        const struct system_point *point = point_before(
            main, last->time - (last->time - first->time) / QUARTERS * (QUARTERS - quarter));
        if ((double)point->sample.anonymous - (double)before->sample.anonymous <
            LEAST_IN_A_QUARTER * growth)
            return;
        before = point;
    }
    double ns = (double)(last->time - first->time);
    struct finding *finding = bottleneck(
        analysis, "memory-growth", ns, (double)(main->last_batch - main->first_batch),
        format("Anonymous memory grew steadily while tokens were decoded: from %s to %s in %s.",
               show_scaled((double)first->sample.anonymous, "B"),
               show_scaled((double)last->sample.anonymous, "B"), show_duration(ns)),
        "If no cache is meant to grow, that is a leak. `sonde record --heap` shows what stays "
        "allocated, and from where.");
    finding_fact(finding, "growth_bytes", uint_value((uint64_t)growth));
    finding_fact(finding, "bytes_per_s", ratio_value(growth * 1e9, ns));
}

static void finish(const struct analysis *analysis, void *state)
{
    find_cold_load(analysis);
    find_paging(analysis);
    find_growth(analysis);
}

const struct detector memory_detector = {NULL, finish};
