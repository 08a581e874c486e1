/* Adds samples up by phase and frame, by request, and for the slowest tokens. */
#include "tool/analysis/stacks/profile.h"

#include "tool/base/units.h"
#include "tool/dialect/backends.h"
#include "tool/dialect/functions.h"

enum {
    MOST_REQUESTS = 10000,
    MOST_PAIRS = 1 << 18, /* of a request and a function */
    SLOW_TOKENS_KEPT = 128,
    MOST_TOKEN_FUNCTIONS = 256
};

/* Lost samples below this share move no figure by a point. */
static const double NOTABLE_LOSS = 0.01;

struct charged_time {
    uint32_t function;
    uint64_t ns;
};

struct token_time {
    int64_t token;
    struct charged_time hottest;
};

struct tallies {
    VECTOR(unsigned) traits;  /* by function */
    VECTOR(uint32_t) charged; /* by frame: the frame whose function its samples are charged to */
    struct map request_keys;
    struct map pair_keys;
    VECTOR(uint64_t) pair_ns;
    int64_t token; /* whose time between the calls is being added up */
    VECTOR(struct charged_time) of_token;
    VECTOR(struct token_time) slowest;
};

unsigned stack_frame_traits(const struct stack_profile *profile, uint32_t frame)
{
    const struct samples *samples = profile->samples;
    struct tallies *tallies = profile->tallies;
    for (size_t next = 0; (next = tallies->traits.count) < samples->calls.functions.count;)
        *vector_push(&tallies->traits) =
            function_traits(samples->calls.functions.items[next].name,
                            samples->calls.functions.items[next].library);
    return tallies->traits.items[samples->calls.frames.items[frame].function];
}

static bool is_unknown(const struct stack_profile *profile, uint32_t frame)
{
    uint32_t function = profile->samples->calls.frames.items[frame].function;
    return strcmp(stack_function_name(profile, function), UNKNOWN_CALLERS) == 0;
}

static bool is_of_program(const struct stack_profile *profile, uint32_t frame)
{
    return frame && !(stack_frame_traits(profile, frame) & FUNCTION_OF_SYSTEM) &&
           !is_unknown(profile, frame);
}

uint32_t stack_frame_charged(const struct stack_profile *profile, uint32_t frame)
{
    struct tallies *tallies = profile->tallies;
    for (uint32_t next = 0; (next = (uint32_t)tallies->charged.count) <= frame;) {
        uint32_t outer =
            next ? tallies->charged.items[profile->samples->calls.frames.items[next].caller] : 0;
        bool is_passed_on = !is_of_program(profile, next) && is_of_program(profile, outer);
        *vector_push(&tallies->charged) = is_passed_on ? outer : next;
    }
    return tallies->charged.items[frame];
}

static bool covers(const struct query *query, const struct sample_place *where)
{
    struct place place = where->place;
    place.phase = where->phase < PHASE_LIMIT ? (uint8_t)where->phase : PHASE_OTHER;
    return query_covers(query, place);
}

/* NULL for none, and if there is no more room. */
static struct request_time *request_of(struct stack_profile *profile, int64_t request)
{
    struct map *keys = &profile->tallies->request_keys;
    if (request < 0)
        return NULL;
    if (keys->keys.count == MOST_REQUESTS && !map_holds_of(keys, request)) {
        profile->lacks_requests = true;
        return NULL;
    }
    struct request_time *time = vector_at(&profile->requests, map_number_of(keys, request));
    time->request = (uint64_t)request;
    return time;
}

static void add_to_request(struct stack_profile *profile, const struct stack_sample *sample,
                           uint32_t function)
{
    struct tallies *tallies = profile->tallies;
    struct request_time *time = request_of(profile, sample->where.request);
    if (!time)
        return;
    time->ns[sample->where.phase] += sample->ns;
    uint64_t key[] = {time->request, function};
    if (tallies->pair_ns.count == MOST_PAIRS && !map_holds_of(&tallies->pair_keys, key))
        return;
    uint64_t ns = *vector_at(&tallies->pair_ns, map_number_of(&tallies->pair_keys, key)) +=
        sample->ns;
    if (ns > time->hottest_ns) {
        time->hottest = function;
        time->hottest_ns = ns;
    }
}

static void close_token(struct tallies *tallies)
{
    struct token_time own = {tallies->token};
    vector_each (time, &tallies->of_token)
        own.hottest = time->ns > own.hottest.ns ? *time : own.hottest;
    tallies->of_token.count = 0;
    struct token_time *least = tallies->slowest.items;
    vector_each (kept, &tallies->slowest)
        least = kept->hottest.ns < least->hottest.ns ? kept : least;
    if (tallies->slowest.count < SLOW_TOKENS_KEPT)
        least = vector_push(&tallies->slowest);
    if (own.hottest.ns > least->hottest.ns)
        *least = own;
}

static void add_to_token(struct tallies *tallies, int64_t token, struct charged_time time)
{
    if (token != tallies->token)
        close_token(tallies);
    tallies->token = token;
    vector_each (known, &tallies->of_token) {
        if (known->function == time.function) {
            known->ns += time.ns;
            return;
        }
    }
    if (tallies->of_token.count < MOST_TOKEN_FUNCTIONS)
        *vector_push(&tallies->of_token) = time;
}

static void on_sample(void *state, const struct stack_sample *sample)
{
    struct stack_profile *profile = state;
    if (!covers(profile->query, &sample->where))
        return;
    struct phase_time *phase = &profile->phases[sample->where.phase];
    phase->samples++;
    phase->ns += sample->ns;
    *vector_at(&phase->by_frame, sample->frame) += sample->ns;
    uint32_t function =
        profile->samples->calls.frames.items[stack_frame_charged(profile, sample->frame)].function;
    add_to_request(profile, sample, function);
    if (sample->is_between_calls)
        add_to_token(profile->tallies, sample->where.place.token,
                     (struct charged_time){function, sample->ns});
}

static void on_elapsed(void *state, const struct sample_place *where, uint64_t ns)
{
    struct stack_profile *profile = state;
    if (!covers(profile->query, where))
        return;
    profile->phases[where->phase].elapsed_ns += ns;
    struct request_time *time = request_of(profile, where->request);
    if (time)
        time->elapsed_ns += ns;
}

struct stack_profile *stack_profile_begin(const struct analysis *analysis)
{
    struct stack_profile *profile = NEW(struct stack_profile);
    profile->query = analysis->query;
    profile->tallies = NEW(struct tallies);
    profile->samples =
        samples_begin(analysis->trace, (struct samples_sink){profile, on_sample, on_elapsed});
    return profile;
}

void stack_profile_finish(const struct analysis *analysis)
{
    struct stack_profile *profile = analysis->stacks;
    struct result *result = analysis->result;
    if (!profile->samples->were_taken)
        return;
    samples_finish(profile->samples);
    close_token(profile->tallies);
    const struct stack_sampling_event *counts = &profile->samples->counts;
    const struct phase_time *decode = &profile->phases[PHASE_DECODE];
    result_fact(result, "stack_samples", uint_value(counts->taken));
    result_fact(result, "lost_stack_samples", uint_value(counts->lost));
    result_fact(result, "unsampled_threads", uint_value(counts->unsampled));
    result_fact(result, "stacks_include_kernel", bool_value(counts->has_kernel));
    result_fact(result, "decode_outside_graph",
                value_if(stack_profile_knows_graphs(analysis),
                         ratio_value((double)decode->ns, (double)decode->elapsed_ns)));
    if (counts->lost > 0)
        result_finding(
            result,
            (double)counts->lost < NOTABLE_LOSS * (double)counts->taken ? SEVERITY_NOTE
                                                                        : SEVERITY_WARNING,
            "lost-samples",
            format("%s of %s were lost, so the times of functions are too low.",
                   show_count(counts->lost),
                   show_plural(counts->lost + counts->taken, "stack sample")),
            "Sonde did not get to them in time. Leave it some CPU, and allow larger buffers with "
            "`ulimit -l`.");
}

const char *stack_profile_culprit(const struct stack_profile *profile, int64_t token, double ns)
{
    vector_each (kept, &profile->tallies->slowest) {
        if (kept->token == token && kept->hottest.ns > 0 && (double)kept->hottest.ns > ns / 2)
            return stack_function_name(profile, kept->hottest.function);
    }
    return NULL;
}

bool stack_profile_knows_graphs(const struct analysis *analysis)
{
    bool knows = analysis->trace->nodes.count > 1;
    vector_each (library, &analysis->trace->libraries)
        knows |= library_is_ggml(library->name);
    return knows;
}
