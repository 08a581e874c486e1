/* Stacks are paths in a tree of frames. A file is told of a frame when it first needs it. */
#include "tool/collect/sample_log.h"

#include "core/format/payload.h"
#include "tool/base/map.h"
#include "tool/dialect/functions.h"
#include "tool/model/call_tree.h"

/* A flight recorder holds over two minutes of a thread that is never in a graph. */
enum {
    MOST_HELD = 1 << 16
};

struct call {
    uint32_t caller;
    uint32_t function;
};

struct logged_frame {
    const struct code_function *function;
    uint32_t caller;
    uint32_t file; /* the last that was told of it */
};

struct held_sample {
    uint64_t time;
    uint32_t pid;
    uint32_t tid;
    uint32_t frame;
};

struct sample_log {
    struct writer *writer;
    const struct clock *clock;
    const struct code_function *unknown_callers;
    const struct code_function *sonde;
    VECTOR(unsigned) traits; /* by function, with the highest bit set once they are known */
    struct map calls;
    VECTOR(struct logged_frame) frames; /* frame N is at N - 1 */
    uint32_t file;
    struct stack_sampling_event counts; /* that have not been written */
    bool has_samples;
    VECTOR(struct held_sample) held;
    uint64_t ever_held;
    uint64_t whole_from; /* the time from which on all samples are held */
};

clockid_t sample_clock(const struct clock *clock)
{
    return clock->source == CLOCK_SOURCE_COUNTER ? CLOCK_MONOTONIC_RAW : CLOCK_MONOTONIC;
}

static void write_counts(const struct sample_log *log, struct writer *writer, uint64_t reach_ns)
{
    struct stack_sampling_event counts = log->counts;
    counts.reach_ns = reach_ns;
    writer_note(writer, 0, clock_elapsed(log->clock), EVENT_STACK_SAMPLING, &counts);
}

static void take_counts(struct sample_log *log)
{
    if (!log->writer)
        return;
    write_counts(log, log->writer, 0);
    log->counts = (struct stack_sampling_event){.has_kernel = log->counts.has_kernel};
}

void sample_log_restate(struct sample_log *log)
{
    log->file++;
    take_counts(log);
}

struct sample_log *sample_log_new(struct code_files *files, struct writer *writer,
                                  const struct clock *clock, bool has_kernel)
{
    struct sample_log *log = NEW(struct sample_log);
    *log = (struct sample_log){writer,
                               clock,
                               code_function_named(files, UNKNOWN_CALLERS, ""),
                               code_function_named(files, "(Sonde's probes)", ""),
                               .counts.has_kernel = has_kernel,
                               .whole_from = clock_ns(sample_clock(clock))};
    sample_log_restate(log);
    return log;
}

static unsigned traits_of(struct sample_log *log, const struct code_function *function)
{
    unsigned *traits = vector_at(&log->traits, function->number);
    if (!*traits)
        *traits = function_traits(function->name, function->library) | 1U << 31;
    return *traits;
}

static bool runs_graph(void *log, const struct code_function *function)
{
    return traits_of(log, function) & FUNCTION_RUNS_GRAPH;
}

struct unwinding_end sample_log_unwinding_end(struct sample_log *log)
{
    return (struct unwinding_end){runs_graph, log};
}

static bool is_of_worker(struct sample_log *log, const struct call_stack *stack)
{
    for (size_t i = stack->depth; stack->is_whole && i-- > 0;) {
        unsigned traits = traits_of(log, stack->functions[i]);
        if (!(traits & (FUNCTION_OF_SYSTEM | FUNCTION_OF_SONDE)))
            return traits & FUNCTION_OF_WORKERS;
    }
    return false;
}

static uint32_t frame_under(struct sample_log *log, uint32_t caller,
                            const struct code_function *function)
{
    struct call call = {caller, function->number};
    uint32_t index = map_number_of(&log->calls, call);
    if (index == log->frames.count)
        *vector_push(&log->frames) = (struct logged_frame){function, caller};
    return index + 1;
}

/* A number must not get its new meaning in the file before the samples that use the old one. */
static void forget_frames(struct sample_log *log, uint64_t time)
{
    if (log->writer)
        writer_flush(log->writer);
    map_clear(&log->calls);
    log->frames.count = log->held.count = log->ever_held = 0;
    log->whole_from = time;
}

/* Sonde's wrappers are left out unless the time is their own, and so are the interpreter's frames
 * where Python's functions stand for them. */
static uint32_t frame_of(struct sample_log *log, const struct call_stack *stack, unsigned traits)
{
    uint32_t frame = stack->is_whole ? 0 : frame_under(log, 0, log->unknown_callers);
    unsigned hidden = FUNCTION_OF_SONDE | (traits & FUNCTION_IN_PYTHON ? FUNCTION_OF_CPYTHON : 0);
    for (size_t i = stack->depth; i-- > 0;) {
        if (!(traits_of(log, stack->functions[i]) & hidden))
            frame = frame_under(log, frame, stack->functions[i]);
    }
    bool is_own = traits_of(log, stack->functions[0]) & FUNCTION_OF_SONDE;
    return is_own ? frame_under(log, frame, log->sonde) : frame;
}

static void define_frames(struct sample_log *log, struct writer *writer, uint32_t innermost)
{
    uint32_t untold[DEEPEST_CALL_STACK + 1];
    size_t count = 0;
    for (uint32_t at = innermost; at && log->frames.items[at - 1].file != log->file;
         at = log->frames.items[at - 1].caller)
        untold[count++] = at;
    while (count-- > 0) {
        struct logged_frame *frame = &log->frames.items[untold[count] - 1];
        frame->file = log->file;
        uint8_t bytes[EVENT_MAX_PAYLOAD];
        struct encoder encoder = {.out = bytes, .capacity = sizeof bytes};
        payload_encode(&encoder, EVENT_STACK_FRAME,
                       &(struct stack_frame_event){untold[count], frame->caller,
                                                   text_of(frame->function->name),
                                                   text_of(frame->function->library)});
        writer_define(writer, 0, EVENT_STACK_FRAME,
                      (struct text){(const char *)bytes, encoder.size});
    }
}

/* The two clocks are read again if the recorder was held up between them. */
static uint64_t read_clocks(const struct sample_log *log, uint64_t *ticks)
{
    const uint64_t widest_ns = 20000;
    uint64_t before = 0;
    uint64_t after = 0;
    for (int tries = 0; tries == 0 || (tries < 4 && after - before > widest_ns); tries++) {
        before = clock_ns(sample_clock(log->clock));
        *ticks = clock_elapsed(log->clock);
        after = clock_ns(sample_clock(log->clock));
    }
    return before + (after - before) / 2;
}

static void write_sample(struct sample_log *log, struct writer *writer, struct held_sample sample)
{
    define_frames(log, writer, sample.frame);
    uint64_t ticks = 0;
    uint64_t now = read_clocks(log, &ticks);
    writer_note(writer, 0, ticks, EVENT_STACK_SAMPLE,
                &(struct stack_sample_event){sample.pid, sample.tid, sample.frame,
                                             now - MIN(sample.time, now), SAMPLE_PERIOD_NS});
}

static void hold(struct sample_log *log, struct held_sample sample)
{
    struct held_sample *place = vector_at(&log->held, log->ever_held++ % MOST_HELD);
    log->whole_from = MAX(log->whole_from, place->time);
    *place = sample;
}

bool sample_log_add(struct sample_log *log, pid_t pid, pid_t tid, uint64_t time,
                    const struct call_stack *stack)
{
    log->counts.taken++;
    if (is_of_worker(log, stack))
        return false;
    unsigned traits = 0;
    for (size_t i = 0; i < stack->depth; i++)
        traits |= traits_of(log, stack->functions[i]);
    /* An operation with a large frame leaves no room in the copy for its callers. */
    if (traits & FUNCTION_RUNS_GRAPH || (!stack->is_whole && traits & FUNCTION_OF_WORKERS))
        return true;
    if (log->frames.count + stack->depth + 1 > MOST_STACK_FRAMES)
        forget_frames(log, time);
    struct held_sample sample = {time, (uint32_t)pid, (uint32_t)tid, frame_of(log, stack, traits)};
    log->has_samples = true;
    if (log->writer)
        write_sample(log, log->writer, sample);
    else
        hold(log, sample);
    return true;
}

void sample_log_lost(struct sample_log *log, uint64_t samples)
{
    log->counts.lost += samples;
}

void sample_log_unsampled(struct sample_log *log)
{
    log->counts.unsampled++;
}

bool sample_log_has_samples(const struct sample_log *log)
{
    return log->has_samples;
}

void sample_log_flush(struct sample_log *log)
{
    if (log->counts.taken || log->counts.lost || log->counts.unsampled)
        take_counts(log);
}

void sample_log_snapshot(struct sample_log *log, struct writer *writer)
{
    log->file++;
    write_counts(log, writer, clock_ns(sample_clock(log->clock)) - log->whole_from);
    vector_each (sample, &log->held)
        write_sample(log, writer, *sample);
}
