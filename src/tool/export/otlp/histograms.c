/* The latency histograms of a model server, with the buckets that the conventions advise. */
#include "tool/export/otlp/messages.h"

/* clang-format off */
enum { SCOPED_METRIC = 2, METRIC_NAME = 1, METRIC_UNIT = 3, METRIC_HISTOGRAM = 9 };
enum { HISTOGRAM_POINT = 1, HISTOGRAM_TEMPORALITY = 2, DELTA = 1, CUMULATIVE = 2 };
enum { POINT_START = 2, POINT_TIME = 3, POINT_COUNT = 4, POINT_SUM = 5, POINT_BUCKETS = 6,
       POINT_BOUNDS = 7, POINT_ATTRIBUTE = 9 };
/* clang-format on */

enum instrument {
    DURATION,
    FIRST_TOKEN,
    LATER_TOKENS,
    INSTRUMENT_LIMIT
};

enum {
    MOST_BOUNDS = 16
};

static const struct {
    const char *name;
    size_t count;
    double bounds[MOST_BOUNDS];
} instruments[] = {
    [DURATION] = {"gen_ai.server.request.duration",
                  14,
                  {0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96,
                   81.92}},
    [FIRST_TOKEN] = {"gen_ai.server.time_to_first_token",
                     16,
                     {0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5,
                      7.5, 10}},
    [LATER_TOKENS] = {"gen_ai.server.time_per_output_token",
                      13,
                      {0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5}},
};

struct histogram {
    uint64_t count;
    double sum;
    uint64_t buckets[MOST_BOUNDS + 1];
};

struct of_model {
    struct model_event model;
    struct histogram histograms[INSTRUMENT_LIMIT];
};

struct histograms {
    struct map ids;
    VECTOR(struct of_model) models;
    uint64_t since;
};

struct histograms *histograms_new(void)
{
    return NEW(struct histograms);
}

static void count(struct of_model *own, enum instrument instrument, double ns)
{
    struct histogram *histogram = &own->histograms[instrument];
    size_t bucket = 0;
    while (bucket < instruments[instrument].count &&
           ns / 1e9 > instruments[instrument].bounds[bucket])
        bucket++;
    histogram->buckets[bucket]++;
    histogram->count++;
    histogram->sum += ns / 1e9;
}

void histograms_count(struct histograms *histograms, const struct served *served)
{
    const struct request *request = served->request;
    struct of_model *own =
        vector_at(&histograms->models, map_number_of(&histograms->ids, request->place.model));
    own->model = *served->model;
    struct time_split split = request_split(request);
    count(own, DURATION, (double)split.total);
    if (split.first_token >= 0)
        count(own, FIRST_TOKEN, (double)split.first_token);
    if (split.per_token >= 0)
        count(own, LATER_TOKENS, (double)split.per_token);
}

static void put_point(proto *out, const struct otel_run *run, uint64_t since,
                      const struct of_model *own, enum instrument instrument)
{
    const struct histogram *histogram = &own->histograms[instrument];
    size_t bounds = instruments[instrument].count;
    size_t point = proto_open(out, HISTOGRAM_POINT);
    proto_fixed64(out, POINT_START, run->trace->recording.unix_ns + since);
    proto_fixed64(out, POINT_TIME, run->trace->recording.unix_ns + run->trace->duration);
    proto_fixed64(out, POINT_COUNT, histogram->count);
    proto_double(out, POINT_SUM, histogram->sum);
    proto_bytes(out, POINT_BUCKETS,
                (struct text){(const char *)histogram->buckets, 8 * (bounds + 1)});
    proto_bytes(out, POINT_BOUNDS,
                (struct text){(const char *)instruments[instrument].bounds, 8 * bounds});
    put_subject(out, POINT_ATTRIBUTE, &own->model);
    proto_close(out, point);
}

bool add_histograms(proto *batch, const struct otel_run *run, struct histograms *histograms)
{
    bool wants_deltas = run->settings->wants_deltas;
    for (enum instrument instrument = 0; instrument < INSTRUMENT_LIMIT; instrument++) {
        size_t before = batch->count;
        size_t metric = proto_open(batch, SCOPED_METRIC);
        proto_text(batch, METRIC_NAME, text_of(instruments[instrument].name));
        proto_text(batch, METRIC_UNIT, text_of("s"));
        size_t data = proto_open(batch, METRIC_HISTOGRAM);
        vector_each (own, &histograms->models) {
            if (own->histograms[instrument].count > 0)
                put_point(batch, run, histograms->since, own, instrument);
            if (wants_deltas)
                own->histograms[instrument] = (struct histogram){0};
        }
        bool is_empty = batch->count == data;
        proto_varint(batch, HISTOGRAM_TEMPORALITY, wants_deltas ? DELTA : CUMULATIVE);
        proto_close(batch, data);
        proto_close(batch, metric);
        batch->count = is_empty ? before : batch->count;
    }
    histograms->since = wants_deltas ? run->trace->duration : 0;
    return batch->count > 0;
}
