/* A sensor is slower than a token, so energy is known only for a long stretch of decoding. Tokens
 * and readings come in no common order, and meet in slices of time. docs/gpu.md has the method. */
#include "tool/analysis/devices/energy.h"

#include <math.h>

enum {
    SLICE_NS = 100000000,
    MOST_SLICES = 1 << 18,   /* seven hours */
    MOST_READINGS = 1 << 19, /* of all cards */
    LONGEST_TOKEN_SLICES = 100
};

/* How long a sensor still tells of what went before. NVML's power is a mean over a second. */
static const uint64_t COUNTER_LAG_NS = 200000000;
static const uint64_t POWER_LAG_NS = 1000000000;

/* A counter that moves ten times a second is then right to a twentieth. */
static const uint64_t LEAST_STRETCH_NS = 2000000000;

struct slice {
    float tokens; /* each is spread over the time that it took */
    bool has_other_work;
};

struct decoding {
    uint64_t readings;
    uint64_t origin; /* the first one's time */
    VECTOR(struct slice) slices;
};

struct stretch {
    double joules;
    double tokens;
    uint64_t ns;
};

static uint64_t slice_of(const struct decoding *decoding, uint64_t time)
{
    return MIN((time - MIN(decoding->origin, time)) / SLICE_NS, (uint64_t)MOST_SLICES);
}

static double overlap_ns(const struct decoding *decoding, uint64_t slice, uint64_t from,
                         uint64_t to)
{
    double start = (double)decoding->origin + (double)slice * SLICE_NS;
    return MAX(MIN((double)to, start + SLICE_NS) - MAX((double)from, start), 0.0);
}

static void on_token(void *state, const struct token *token)
{
    struct decoding *decoding = state;
    if (!decoding->readings || token->place.phase != PHASE_DECODE || token->is_first ||
        token->latency < 0 || token->latency / SLICE_NS >= LONGEST_TOKEN_SLICES)
        return;
    uint64_t from = token->time - MIN((uint64_t)token->latency, token->time);
    uint64_t last = slice_of(decoding, token->time);
    for (uint64_t i = slice_of(decoding, from); i <= last && i < MOST_SLICES; i++)
        vector_at(&decoding->slices, i)->tokens +=
            from == token->time ? 1
                                : (float)(overlap_ns(decoding, i, from, token->time) /
                                          (double)(token->time - from));
}

/* No token that counts reaches further back into a long prompt than its last slices. */
static void on_batch(void *state, const struct track *track, const struct span *span)
{
    struct decoding *decoding = state;
    const struct pass *pass = track_pass(track);
    if (!decoding->readings || (pass->is_helper ? pass->served : pass->place).phase == PHASE_DECODE)
        return;
    uint64_t last = slice_of(decoding, span->start + span->duration);
    uint64_t first =
        MAX(slice_of(decoding, span->start), last - MIN((uint64_t)LONGEST_TOKEN_SLICES, last));
    for (uint64_t i = first; i <= last && i < MOST_SLICES; i++)
        vector_at(&decoding->slices, i)->has_other_work = true;
}

struct decoding *decoding_begin(struct trace *trace)
{
    struct decoding *decoding = NEW(struct decoding);
    trace_observe(trace, (struct observer){decoding, .on_batch = on_batch, .on_token = on_token});
    return decoding;
}

void power_readings_add(struct decoding *decoding, power_readings *readings,
                        struct power_reading reading)
{
    if (decoding->readings++ == 0)
        decoding->origin = reading.time;
    if (decoding->readings <= MOST_READINGS &&
        (readings->count == 0 || reading.time > readings->items[readings->count - 1].time))
        *vector_push(readings) = reading;
}

/* NaN unless decoding filled this time. The slice after it shows that the last one was filled. */
static double tokens_between(const struct decoding *decoding, uint64_t from, uint64_t to)
{
    double tokens = 0;
    for (uint64_t i = slice_of(decoding, from); i <= slice_of(decoding, to) + 1; i++) {
        const struct slice *slice = i < decoding->slices.count ? &decoding->slices.items[i] : NULL;
        if (!slice || slice->tokens == 0 || slice->has_other_work)
            return NAN;
        tokens += slice->tokens * overlap_ns(decoding, i, from, to) / SLICE_NS;
    }
    return tokens;
}

static bool has_counter(const struct power_reading *from, const struct power_reading *to)
{
    return from->energy_mj >= 0 && to->energy_mj >= 0;
}

/* NaN if it is not known, as when the counter has started again. */
static double joules_between(const struct power_reading *from, const struct power_reading *to)
{
    if (has_counter(from, to))
        return to->energy_mj >= from->energy_mj ? (double)(to->energy_mj - from->energy_mj) / 1e3
                                                : NAN;
    if (from->power_mw < 0 || to->power_mw < 0)
        return NAN;
    return ((double)from->power_mw + (double)to->power_mw) / 2e3 * (double)(to->time - from->time) /
           1e9;
}

/* A sensor that stands still has measured nothing. */
static void end_stretch(struct stretch *sum, struct stretch *stretch)
{
    if (stretch->ns >= LEAST_STRETCH_NS && stretch->joules > 0)
        *sum = (struct stretch){sum->joules + stretch->joules, sum->tokens + stretch->tokens,
                                sum->ns + stretch->ns};
    *stretch = (struct stretch){0};
}

struct decode_energy decode_energy(const struct decoding *decoding, const power_readings *readings)
{
    struct stretch sum = {0};
    struct stretch stretch = {0};
    uint64_t steady_ns = 0;
    for (size_t i = 1; i < readings->count; i++) {
        const struct power_reading *from = &readings->items[i - 1];
        const struct power_reading *to = &readings->items[i];
        double tokens = tokens_between(decoding, from->time, to->time);
        double joules = joules_between(from, to);
        if (isnan(tokens + joules)) {
            end_stretch(&sum, &stretch);
            steady_ns = 0;
            continue;
        }
        uint64_t ns = to->time - from->time;
        if (steady_ns >= (has_counter(from, to) ? COUNTER_LAG_NS : POWER_LAG_NS))
            stretch =
                (struct stretch){stretch.joules + joules, stretch.tokens + tokens, stretch.ns + ns};
        steady_ns += ns;
    }
    end_stretch(&sum, &stretch);
    return sum.tokens > 0
               ? (struct decode_energy){sum.joules / (double)sum.ns * 1e9, sum.joules / sum.tokens}
               : (struct decode_energy){NAN, NAN};
}
