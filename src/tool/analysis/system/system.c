/* Gathers the kernel's figures: samples, each batch's usage, time off the CPU, the page cache and
 * paged weights. */
#include "tool/analysis/system/system.h"

#include "tool/base/units.h"

enum {
    MOST_TIMELINES = 128,
    MOST_POINTS = 256,
    MOST_FILES = 256,
    MOST_PAGED = 50000
};

/* When there is no room, one that runs a model takes the place of one that does not. */
static struct timeline *timeline_of(struct system *system, const struct track *track,
                                    bool has_batch)
{
    vector_each (known, &system->timelines) {
        if (known->process == track->process->id.number)
            return known;
    }
    struct timeline *timeline =
        system->timelines.count < MOST_TIMELINES ? vector_push(&system->timelines) : NULL;
    for (size_t i = MOST_TIMELINES; !timeline && has_batch && i-- > 0;)
        timeline = system->timelines.items[i].batch_ns ? NULL : &system->timelines.items[i];
    if (timeline) {
        release(timeline->points.items);
        *timeline =
            (struct timeline){track->process->id.number, track->process->id.pid, .stride = 1};
    }
    return timeline;
}

/* A sum over the living threads falls when one ends, and a process may change its cgroup. */
static void keep_rising(int64_t *now, int64_t raw_before, int64_t before)
{
    if (*now >= 0 && raw_before >= 0 && before >= 0)
        *now = (int64_t)((uint64_t)before + (uint64_t)MAX(*now - raw_before, 0));
}

static void add_point(struct timeline *timeline, uint64_t time, struct system_event sample)
{
    struct system_event raw = timeline->raw;
    timeline->raw = sample;
    if (timeline->points.count > 0) {
        struct system_event last = timeline->points.items[timeline->points.count - 1].sample;
        keep_rising(&sample.switches, raw.switches, last.switches);
        keep_rising(&sample.cpu_ns, raw.cpu_ns, last.cpu_ns);
        keep_rising(&sample.queued_ns, raw.queued_ns, last.queued_ns);
        keep_rising(&sample.throttled_ns, raw.throttled_ns, last.throttled_ns);
        timeline->points.count -= (timeline->samples - 1) % timeline->stride != 0;
    }
    if (timeline->points.count == MOST_POINTS) {
        timeline->points.count /= 2;
        timeline->stride *= 2;
        for (size_t i = 0; i < timeline->points.count; i++)
            timeline->points.items[i] = timeline->points.items[2 * i];
    }
    timeline->samples++;
    *vector_push(&timeline->points) = (struct system_point){time, sample, timeline->decodes};
}

static void add_usage(struct system *system, const struct track *track,
                      const struct usage_event *usage)
{
    if (track->open.count == 0 || !query_covers_whole(system->query, track_place(track)))
        return;
    struct phase_usage *phase = &system->phases[activity_of(track)];
    uint64_t ns = track->now - track->open.items[track->open.count - 1].start;
    phase->count++;
    phase->ns += ns;
    phase->faulting += usage->major_faults > 0;
    phase->usage.minor_faults += usage->minor_faults;
    phase->usage.major_faults += usage->major_faults;
    phase->usage.switches += usage->switches;
    phase->usage.preemptions += usage->preemptions;
    phase->usage.cpu_ns += usage->cpu_ns;
    phase->usage.disk_read += usage->disk_read;
    *vector_at(&system->last_read, track->serial) = bytes_read(usage);
}

static void off_cpu_add(struct off_cpu *sum, const struct off_cpu *part)
{
    for (enum off_cpu_reason reason = 0; reason < OFF_CPU_LIMIT; reason++) {
        sum->ns[reason] += part->ns[reason];
        sum->left_out[reason] += part->left_out[reason];
    }
}

static void add_off_cpu(struct system *system, const struct track *track,
                        const struct off_cpu_event *event)
{
    const uint64_t *ns = track->off_cpu.left_out;
    system->knows_off_cpu |= event->wall_ns >= 0;
    if (!query_covers_whole(system->query, track_place(track)))
        return;
    off_cpu_add(&system->phases[activity_of(track)].off_cpu, &track->off_cpu);
    struct left_out *thread = vector_at(&system->left_out, track->serial);
    thread->stopped_ns += ns[OFF_CPU_STOPPED];
    thread->recorder_ns += ns[OFF_CPU_RECORDER];
    if (track->open.count > 0)
        thread->other_ns += off_cpu_sum(ns) - ns[OFF_CPU_STOPPED] - ns[OFF_CPU_RECORDER];
}

static void add_file(struct system *system, struct model_file file)
{
    vector_each (known, &system->files) {
        if (known->path == file.path)
            return;
    }
    if (system->files.count < MOST_FILES)
        *vector_push(&system->files) = file;
}

/* Weights also come in from the page cache, which is no read. */
static void add_paged(struct system *system, const struct track *track, struct paged_weight weight)
{
    if (!query_covers_whole(system->query, weight.place))
        return;
    uint64_t *unexplained = vector_at(&system->last_read, track->serial);
    uint64_t read = MIN(weight.bytes, *unexplained);
    *unexplained -= read;
    system->phases[activity_in(weight.place.phase)].weights_read += read;
    if (system->paged.count < MOST_PAGED)
        *vector_push(&system->paged) = weight;
    else
        system->paged_unlisted++;
}

static void on_kind(void *state, const struct track *track, const struct event *event)
{
    struct system *system = state;
    const union event_fields *fields = event->fields;
    struct timeline *timeline = NULL;
    if (event->kind == EVENT_TOTALS)
        system->totals = fields->totals;
    else if (event->kind == EVENT_USAGE)
        add_usage(system, track, &fields->usage);
    else if (event->kind == EVENT_OFF_CPU)
        add_off_cpu(system, track, &fields->off_cpu);
    else if (event->kind == EVENT_MODEL_FILE)
        add_file(system, (struct model_file){event->subject, fields->model_file});
    else if (event->kind == EVENT_PAGED_IN)
        add_paged(system, track,
                  (struct paged_weight){event->subject, track->last_pass, fields->paged_in.bytes});
    else if ((timeline = timeline_of(system, track, false)))
        add_point(timeline, track->now, fields->system);
}

static void on_batch(void *state, const struct track *track, const struct span *span)
{
    struct timeline *timeline =
        span->place.phase >= PHASE_PREFILL ? timeline_of(state, track, true) : NULL;
    if (!timeline)
        return;
    timeline->first_batch =
        timeline->batch_ns ? MIN(timeline->first_batch, span->start) : span->start;
    timeline->last_batch = MAX(timeline->last_batch, track->now);
    timeline->batch_ns += span->duration;
    timeline->decodes += span->place.phase == PHASE_DECODE;
    if (span->place.phase == PHASE_DECODE && timeline->first_decode == 0)
        timeline->first_decode = span->start;
}

struct system *system_begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_SYSTEM,
                                            EVENT_TOTALS,
                                            EVENT_USAGE,
                                            EVENT_MODEL_FILE,
                                            EVENT_PAGED_IN,
                                            EVENT_OFF_CPU,
                                            0};
    struct system *system = NEW(struct system);
    system->query = analysis->query;
    system->totals = (struct totals_event){UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN,
                                           UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN};
    trace_observe(analysis->trace, (struct observer){system, .on_kind = on_kind, .kinds = kinds,
                                                     .on_batch = on_batch});
    return system;
}

struct off_cpu system_inference_off_cpu(const struct system *system)
{
    struct off_cpu sum = system->phases[ACTIVITY_PREFILL].off_cpu;
    off_cpu_add(&sum, &system->phases[ACTIVITY_DECODE].off_cpu);
    return sum;
}

const struct timeline *system_main_timeline(const struct system *system)
{
    const struct timeline *main = NULL;
    vector_each (timeline, &system->timelines) {
        if (!main || timeline->batch_ns > main->batch_ns ||
            (main->batch_ns == 0 && timeline->raw.resident > main->raw.resident))
            main = timeline;
    }
    return main && main->points.count > 0 ? main : NULL;
}

const struct system_point *point_before(const struct timeline *timeline, uint64_t time)
{
    const struct system_point *point = timeline->points.items + timeline->points.count - 1;
    while (point > timeline->points.items && point->time > time)
        point--;
    return point;
}

const struct system_point *point_after(const struct timeline *timeline, uint64_t time)
{
    const struct system_point *point = timeline->points.items;
    while (point + 1 < timeline->points.items + timeline->points.count && point->time < time)
        point++;
    return point;
}

int64_t throttled_between(const struct system_point *first, const struct system_point *last)
{
    int64_t sum = UNKNOWN;
    for (const struct system_point *point = first; point < last; point++) {
        int64_t rise = rise_between(point->sample.throttled_ns, point[1].sample.throttled_ns);
        if (rise >= 0)
            sum = MAX(sum, 0) + MIN(rise, INT64_MAX - MAX(sum, 0));
    }
    return sum;
}

/* Of all the model's files, each by the part that was checked. */
static struct value cached_share(const struct system *system)
{
    double cached = 0;
    double bytes = 0;
    vector_each (known, &system->files) {
        const struct model_file_event *file = &known->file;
        if (file->checked <= 0 || file->cached < 0)
            return NO_VALUE;
        cached += (double)file->bytes * (double)file->cached / (double)file->checked;
        bytes += (double)file->bytes;
    }
    return ratio_value(cached, bytes);
}

static const char *long_time(uint64_t ns, const char *what)
{
    return ns >= OFF_CPU_LONG_NS ? format("%s for %s", what, show_duration((double)ns)) : NULL;
}

/* Threads are stopped all at once, so the figures are the largest of any, and not their sum. */
static void tell_left_out(const struct system *system, struct result *result)
{
    struct left_out most = {0};
    vector_each (thread, &system->left_out)
        most = (struct left_out){MAX(most.stopped_ns, thread->stopped_ns),
                                 MAX(most.recorder_ns, thread->recorder_ns),
                                 MAX(most.other_ns, thread->other_ns)};
    bool is_known = system->knows_off_cpu;
    /* Only the samples of `sonde record` show a stop. */
    result_fact(result, "stopped_ns",
                value_if(is_known && system_main_timeline(system), uint_value(most.stopped_ns)));
    result_fact(result, "recorder_wait_ns",
                value_if(is_known || most.recorder_ns > 0, uint_value(most.recorder_ns)));
    result_fact(result, "off_cpu_ns", value_if(is_known, uint_value(most.other_ns)));
    if (MAX(MAX(most.stopped_ns, most.recorder_ns), most.other_ns) >= OFF_CPU_LONG_NS)
        result_headline(result, long_time(most.stopped_ns, "stopped"),
                        long_time(most.recorder_ns, "waiting for Sonde"),
                        long_time(most.other_ns, "off the CPU"),
                        "such long waits are in the speeds, and in no operation");
}

void system_finish(const struct analysis *analysis)
{
    const struct totals_event *totals = &analysis->system->totals;
    const struct timeline *main = system_main_timeline(analysis->system);
    struct result *result = analysis->result;
    result_fact(result, "peak_resident_bytes", count_value(totals->peak_resident));
    result_fact(result, "minor_faults", count_value(totals->minor_faults));
    result_fact(result, "major_faults", count_value(totals->major_faults));
    result_fact(result, "context_switches", count_value(totals->switches));
    result_fact(result, "preemptions", count_value(totals->preemptions));
    result_fact(result, "cpu_ns", count_value(totals->cpu_ns));
    result_fact(result, "disk_read_bytes", count_value(totals->disk_read));
    result_fact(result, "disk_written_bytes", count_value(totals->disk_written));
    result_fact(result, "cpu_quota",
                main && main->raw.quota > 0 ? real_value((double)main->raw.quota / 1000)
                                            : NO_VALUE);
    result_fact(
        result, "throttled_ns",
        main ? count_value(throttled_between(main->points.items, point_after(main, UINT64_MAX)))
             : NO_VALUE);
    result_fact(result, "model_cached_share", cached_share(analysis->system));
    tell_left_out(analysis->system, result);
}
