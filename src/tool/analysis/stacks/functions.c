/* Turns the time of frames into that of functions. */
#include "tool/analysis/stacks/functions.h"

#include "tool/base/units.h"
#include "tool/dialect/functions.h"

/* With fewer, a share is not good to a fifth of itself. */
enum {
    LEAST_HEADLINE_SAMPLES = 25
};

static int by_time(const void *a, const void *b)
{
    const struct function_time *first = a;
    const struct function_time *second = b;
    const int orders[] = {ORDER(second->ns, first->ns), ORDER(second->total_ns, first->total_ns),
                          ORDER(first->function, second->function)};
    return first_order(orders, COUNT_OF(orders));
}

/* A recursive function counts once for a stack. */
static void add_totals(const struct samples *samples, uint32_t innermost, uint64_t ns,
                       function_times *times, uint32_t *last_counted)
{
    enum {
        DEEPEST = 1024 /* which only a forged file exceeds */
    };
    uint32_t frame = innermost;
    for (size_t depth = 0; frame && depth < DEEPEST; depth++) {
        uint32_t function = samples->calls.frames.items[frame].function;
        times->items[function].total_ns += last_counted[function] == innermost ? 0 : ns;
        last_counted[function] = innermost;
        frame = samples->calls.frames.items[frame].caller;
    }
}

uint64_t *stack_profile_totals(const struct stack_profile *profile, unsigned phase)
{
    const struct phase_time *time = &profile->phases[phase];
    uint64_t *total_ns = allocate(time->by_frame.count, sizeof *total_ns);
    for (size_t i = time->by_frame.count; i-- > 1;) {
        total_ns[i] += time->by_frame.items[i];
        total_ns[profile->samples->calls.frames.items[i].caller] += total_ns[i];
    }
    return total_ns;
}

/* For the functions that nothing is charged to. */
static void find_widest_frames(const struct stack_profile *profile, unsigned phase,
                               function_times *times)
{
    uint64_t *total_ns = stack_profile_totals(profile, phase);
    for (uint32_t frame = 1; frame < profile->phases[phase].by_frame.count; frame++) {
        struct function_time *own =
            &times->items[profile->samples->calls.frames.items[frame].function];
        if (own->ns == 0 && (!own->hottest_frame || total_ns[frame] > total_ns[own->hottest_frame]))
            own->hottest_frame = frame;
    }
    release(total_ns);
}

function_times stack_profile_functions(const struct stack_profile *profile, unsigned phase)
{
    const struct samples *samples = profile->samples;
    const struct phase_time *time = &profile->phases[phase];
    function_times times = {0};
    vector_at(&times, samples->calls.functions.count - 1);
    uint32_t *last_counted = allocate(times.count, sizeof *last_counted);
    uint64_t *charged_ns = allocate(samples->calls.frames.count, sizeof *charged_ns);
    for (uint32_t frame = 1; frame < time->by_frame.count; frame++) {
        uint64_t ns = time->by_frame.items[frame];
        if (ns == 0)
            continue;
        uint32_t charged = stack_frame_charged(profile, frame);
        struct function_time *own = &times.items[samples->calls.frames.items[charged].function];
        own->ns += ns;
        charged_ns[charged] += ns;
        if (charged_ns[charged] > charged_ns[own->hottest_frame])
            own->hottest_frame = charged;
        times.items[samples->calls.frames.items[frame].function].self_ns += ns;
        add_totals(samples, frame, ns, &times, last_counted);
    }
    release(last_counted);
    release(charged_ns);
    find_widest_frames(profile, phase, &times);
    size_t kept = 0;
    for (uint32_t function = 0; function < times.count; function++) {
        times.items[function].function = function;
        if (times.items[function].total_ns > 0)
            times.items[kept++] = times.items[function];
    }
    times.count = kept;
    vector_sort(&times, by_time);
    return times;
}

/* Functions of the system, those without a name, and repeats are stepped over, which "…" shows. */
const char *stack_profile_callers(const struct stack_profile *profile, uint32_t frame, size_t most)
{
    const struct sampled_frame *frames = profile->samples->calls.frames.items;
    string_builder text = {0};
    uint32_t last = frames[frame].function;
    bool has_skipped = false;
    for (size_t named = 0; named < most && (frame = frames[frame].caller);) {
        uint32_t function = frames[frame].function;
        const char *name = stack_function_name(profile, function);
        if (function == last)
            continue;
        if (stack_frame_traits(profile, frame) & (FUNCTION_OF_SYSTEM | FUNCTION_WITHOUT_NAME)) {
            has_skipped = true;
            continue;
        }
        append_format(&text, "%s%s%s", named++ ? " ← " : "", has_skipped ? "… " : "", name);
        has_skipped = false;
        last = function;
    }
    return text.items;
}

const struct function_time *stack_profile_lead(const struct stack_profile *profile, unsigned phase,
                                               const function_times *times)
{
    const struct function_time *lead = NULL;
    vector_each (time, times) {
        bool holds_half =
            time->total_ns > profile->phases[phase].ns / 2 &&
            stack_frame_charged(profile, time->hottest_frame) == time->hottest_frame &&
            strcmp(stack_function_name(profile, time->function), UNKNOWN_CALLERS) != 0;
        if (holds_half &&
            (!lead || time->total_ns < lead->total_ns ||
             (time->total_ns == lead->total_ns && time->hottest_frame > lead->hottest_frame)))
            lead = time;
    }
    return lead || times->count == 0 ? lead : times->items;
}

static const char *show_part_of(const struct phase_time *time, uint64_t ns)
{
    return time->elapsed_ns ? show_share(MIN((double)ns / (double)time->elapsed_ns, 1))
                            : show_duration((double)ns);
}

void stack_profile_headline(const struct analysis *analysis)
{
    const struct stack_profile *profile = analysis->stacks;
    const unsigned preferred[] = {PHASE_DECODE, PHASE_PREFILL, SAMPLED_CLIENT};
    unsigned phase = PHASE_DECODE;
    for (size_t i = 0; i < COUNT_OF(preferred); i++) {
        if (profile->phases[preferred[i]].ns > profile->phases[phase].ns)
            phase = preferred[i];
    }
    if (profile->phases[PHASE_DECODE].elapsed_ns + profile->phases[PHASE_PREFILL].elapsed_ns == 0)
        phase = PHASE_OTHER;
    const struct phase_time *time = &profile->phases[phase];
    if (time->samples < LEAST_HEADLINE_SAMPLES)
        return;
    function_times times = stack_profile_functions(profile, phase);
    const struct function_time *lead = stack_profile_lead(profile, phase, &times);
    const char *what = stack_profile_knows_graphs(analysis) ? "outside the graph" : "sampled";
    const char *whose = time->elapsed_ns          ? format(" of %s", sampled_phase_name(phase))
                        : phase == SAMPLED_CLIENT ? " for clients"
                                                  : "";
    if (lead)
        result_headline(analysis->result,
                        format("%s: %s%s", what, show_part_of(time, time->ns), whose),
                        format("%s in %s", show_part_of(time, lead->total_ns),
                               stack_function_name(profile, lead->function)));
}
