/* cold-load and paging. */
#include "tool/analysis/bottlenecks/bottlenecks.h"
#include "tool/analysis/system/system.h"
#include "tool/base/units.h"

static const double MOST_CACHED = 0.5;
static const double LEAST_LOAD_SHARE = 0.05; /* a server's load does not matter */
static const double LEAST_SHARE_OF_READS = 0.1;

/* Libraries are paged in too, on a first run. So faults that name no weight must be many. */
static const double LEAST_NAMED_BYTES = 256e3;
static const double LEAST_UNNAMED_BYTES = 64e6;
static const double LEAST_PAGING_SHARE = 0.02;

static double uncached_bytes(const struct model_file_event *file)
{
    double cached = file->checked > 0 ? (double)file->cached / (double)file->checked : 0;
    return (double)file->bytes * (1 - cached);
}

static void report_cold_load(const struct analysis *analysis, const struct model_file *coldest,
                             double load_ns, uint64_t bytes)
{
    const struct system *system = analysis->system;
    const struct off_cpu *load = &system->phases[ACTIVITY_LOAD].off_cpu;
    /* A read sleeps without a fault. */
    double ns = (double)load->ns[OFF_CPU_DISK] + (double)load->ns[OFF_CPU_BLOCKED] +
                (double)system->phases[ACTIVITY_WARMUP].off_cpu.ns[OFF_CPU_DISK];
    ns = system->knows_off_cpu ? MIN(ns, load_ns) : UNMEASURED;
    double whole_ns = load_ns + inference_ns(analysis);
    const char *path = trace_name(analysis->trace, coldest->path).bytes;
    struct value cached =
        value_if(coldest->file.checked > 0,
                 ratio_value((double)coldest->file.cached, (double)coldest->file.checked));
    struct finding *finding = bottleneck(
        analysis, "cold-load", ns, whole_ns,
        format("%s of %s was in the page cache%s.%s",
               cached.type == VALUE_NULL ? "Little" : format("Only %s", show_share(cached.real)),
               basename(path),
               bytes ? format(", so starting up read %s from the disk",
                              show_scaled((double)bytes, "B"))
                     : "",
               ns >= 0 ? format(" The wait took %s, %s of start-up and inference.",
                                show_duration(ns), show_share(ns / whole_ns))
                       : ""),
        "The next run is warm if memory can hold the file. To load it ahead of time, `cat` it to "
        "/dev/null; else keep the model loaded, or put it on a faster disk.");
    finding_fact(finding, "path", string_value(path));
    finding_fact(finding, "cached_share", cached);
    finding_fact(finding, "disk_read_bytes",
                 value_if(system->phases[ACTIVITY_LOAD].count > 0, uint_value(bytes)));
}

static void find_cold_load(const struct analysis *analysis)
{
    const struct system *system = analysis->system;
    struct value cached = result_get(analysis->result, "model_cached_share");
    const struct phase_usage *load = &system->phases[ACTIVITY_LOAD];
    /* Without prefetching, the file comes in during the warm-up. */
    const struct phase_usage *warmup = &system->phases[ACTIVITY_WARMUP];
    double ns = (double)analysis->overview->load_ns + (double)warmup->off_cpu.ns[OFF_CPU_DISK] -
                (double)load->off_cpu.ns[OFF_CPU_STOPPED] -
                (double)load->off_cpu.ns[OFF_CPU_RECORDER];
    uint64_t bytes = load->usage.disk_read + warmup->usage.disk_read;
    double size = 0;
    const struct model_file *coldest = system->files.items;
    vector_each (known, &system->files) {
        size += (double)known->file.bytes;
        coldest = uncached_bytes(&known->file) > uncached_bytes(&coldest->file) ? known : coldest;
    }
    /* Of another user's file the kernel does not say what is cached. */
    bool is_cold = cached.type == VALUE_NULL ? size > 0 && (double)bytes >= (1 - MOST_CACHED) * size
                                             : cached.real <= MOST_CACHED;
    /* A first run also reads libraries, which may far outweigh a small model. */
    bool is_to_blame = size >= LEAST_SHARE_OF_READS * (double)bytes;
    if (is_cold && is_to_blame && ns > LEAST_LOAD_SHARE * (ns + inference_ns(analysis)))
        report_cold_load(analysis, coldest, ns, bytes);
}

static void report_paging(const struct analysis *analysis, const struct phase_usage *sum, double ns)
{
    const struct paged_weight *largest = NULL;
    vector_each (weight, &analysis->system->paged) {
        if (weight->place.token >= 0 && (!largest || weight->bytes > largest->bytes))
            largest = weight;
    }
    const char *name = largest ? trace_name(analysis->trace, largest->name).bytes : NULL;
    struct finding *finding = bottleneck(
        analysis, "paging", ns, inference_ns(analysis),
        format("%s had %s, and read %s from the disk.%s%s", show_plural(sum->faulting, "batch"),
               show_plural(sum->usage.major_faults, "major fault"),
               show_scaled((double)sum->usage.disk_read, "B"),
               ns >= 0 ? format(" The wait took %s.", show_part(analysis, ns)) : "",
               largest ? format(" The most at once was %s of %s, during token %lld.",
                                show_scaled((double)largest->bytes, "B"), name,
                                (long long)largest->place.token)
                       : ""),
        "--mlock reads the weights beforehand, and keeps them in memory. If they do not fit, take "
        "a smaller quantisation or context. `--view system` lists those that came in.");
    finding_fact(finding, "major_faults", uint_value(sum->usage.major_faults));
    finding_fact(finding, "disk_read_bytes", uint_value(sum->usage.disk_read));
    finding_fact(finding, "weight", string_value(name));
    finding_fact(finding, "token", count_value(largest ? largest->place.token : UNKNOWN));
}

static void find_paging(const struct analysis *analysis)
{
    const struct system *system = analysis->system;
    struct phase_usage sum = {0};
    for (enum activity activity = ACTIVITY_PREFILL; activity <= ACTIVITY_DECODE; activity++) {
        const struct phase_usage *phase = &system->phases[activity];
        sum.faulting += phase->faulting;
        sum.weights_read += phase->weights_read;
        sum.usage.major_faults += phase->usage.major_faults;
        sum.usage.disk_read += phase->usage.disk_read;
    }
    bool is_much = (double)bytes_read(&sum.usage) >= LEAST_UNNAMED_BYTES;
    bool is_of_weights = (double)sum.weights_read >= LEAST_NAMED_BYTES;
    double ns = (double)system_inference_off_cpu(system).ns[OFF_CPU_DISK];
    bool is_costly = ns >= MIN(LEAST_PAGING_SHARE * inference_ns(analysis), OFF_CPU_LONG_NS);
    if (sum.faulting > 0 && system->knows_off_cpu && is_costly && (is_much || is_of_weights))
        report_paging(analysis, &sum, ns);
    else if (sum.faulting > 0 && !system->knows_off_cpu && is_much)
        report_paging(analysis, &sum, UNMEASURED);
}

static void finish(const struct analysis *analysis, void *state)
{
    find_cold_load(analysis);
    find_paging(analysis);
}

const struct detector memory_detector = {NULL, finish};
