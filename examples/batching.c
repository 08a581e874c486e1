/* A continuous-batching loop around a toy model, timed phase by phase.
 *
 *     BATCHING_TIMING=1 ./batching     prints iterations as they go, and percentiles at the end
 *     sonde record -- ./batching       also records each request's tokens and latencies */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include <sonde/sonde.h>

enum {
    LAYERS = 2,
    HIDDEN = 64,
    VOCABULARY = 256,
    REQUESTS = 40,
    SLOTS = 6, /* requests that run at once; the others queue */
    LONGEST_PROMPT = 24,
    LONGEST_ANSWER = 48,
    LONGEST_LULL = 12 /* in iterations, between two arrivals */
};

struct request {
    uint64_t arrival;               /* an iteration */
    int32_t tokens[LONGEST_PROMPT]; /* for its next pass: the prompt, and then the last sampled */
    size_t count;
    size_t prompt_length;
    size_t position;
    size_t generated;
    size_t wanted;
    sonde_request *traced;
};

struct scheduler {
    sonde_model *model;
    struct request requests[REQUESTS]; /* in order of arrival */
    size_t admitted;
    struct request *running[SLOTS];
    size_t running_count;

    /* The batch: a part for each running request, and a row for each of their tokens. */
    sonde_batch_part parts[SLOTS];
    float rows[SLOTS * LONGEST_PROMPT][HIDDEN];
    size_t row_count;
    float logits[SLOTS][VOCABULARY];
};

static struct {
    float embedding[VOCABULARY][HIDDEN];
    float layers[LAYERS][HIDDEN][HIDDEN];
    float output[VOCABULARY][HIDDEN];
} weights;

/* The same numbers in every run. */
static size_t random_below(size_t limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 33) % limit;
}

static void randomize(float (*rows)[HIDDEN], size_t count)
{
    for (size_t row = 0; row < count; row++) {
        for (size_t i = 0; i < HIDDEN; i++)
            rows[row][i] = ((float)random_below(2001) - 1000) / 4000;
    }
}

static void make_up_work(struct scheduler *scheduler)
{
    randomize(weights.embedding, VOCABULARY);
    for (int layer = 0; layer < LAYERS; layer++)
        randomize(weights.layers[layer], HIDDEN);
    randomize(weights.output, VOCABULARY);

    uint64_t arrival = 0;
    for (size_t number = 0; number < REQUESTS; number++) {
        struct request *request = &scheduler->requests[number];
        request->arrival = arrival;
        request->count = request->prompt_length = 2 + random_below(LONGEST_PROMPT - 1);
        request->wanted = 1 + random_below(LONGEST_ANSWER);
        for (size_t i = 0; i < request->count; i++)
            request->tokens[i] = (int32_t)random_below(VOCABULARY);
        arrival += random_below(LONGEST_LULL + 1);
    }
}

static void multiply(float *out, float (*matrix)[HIDDEN], size_t rows, const float *in)
{
    for (size_t row = 0; row < rows; row++) {
        out[row] = 0;
        for (size_t i = 0; i < HIDDEN; i++)
            out[row] += matrix[row][i] * in[i];
    }
}

/* An idle server would wait for the next request, so that one is admitted at once. */
static void admit(struct scheduler *scheduler, uint64_t iteration)
{
    while (scheduler->admitted < REQUESTS && scheduler->running_count < SLOTS) {
        struct request *request = &scheduler->requests[scheduler->admitted];
        if (request->arrival > iteration && scheduler->running_count > 0)
            break;
        request->traced = sonde_request_new(scheduler->model);
        scheduler->running[scheduler->running_count++] = request;
        scheduler->admitted++;
    }
}

/* New requests bring their prompts into the same batch as the others' next tokens. */
static void gather(struct scheduler *scheduler)
{
    scheduler->row_count = 0;
    for (size_t slot = 0; slot < scheduler->running_count; slot++) {
        struct request *request = scheduler->running[slot];
        scheduler->parts[slot] = (sonde_batch_part){
            .request = request->traced,
            .tokens = request->tokens,
            .count = request->count,
            .position = (int64_t)request->position,
        };
        for (size_t token = 0; token < request->count; token++) {
            float *row = scheduler->rows[scheduler->row_count++];
            const float *place = weights.embedding[request->position++ % VOCABULARY];
            for (size_t i = 0; i < HIDDEN; i++)
                row[i] = weights.embedding[request->tokens[token]][i] + place[i];
        }
    }
}

/* Steps that the requests share name none of them. */
static void forward(struct scheduler *scheduler)
{
    sonde_batch_begin_parts(scheduler->parts, scheduler->running_count);
    sonde_tensor rows =
        sonde_matrix(SONDE_F32, scheduler->rows, (int64_t)scheduler->row_count, HIDDEN);
    for (int layer = 0; layer < LAYERS; layer++) {
        sonde_step_begin(NULL, SONDE_STEP_FFN, layer, &rows);
        for (size_t row = 0; row < scheduler->row_count; row++) {
            float update[HIDDEN];
            multiply(update, weights.layers[layer], HIDDEN, scheduler->rows[row]);
            for (size_t i = 0; i < HIDDEN; i++)
                scheduler->rows[row][i] += tanhf(update[i]);
        }
        sonde_step_end(NULL, &rows);
    }

    sonde_step_begin(NULL, SONDE_STEP_LM_HEAD, SONDE_NO_LAYER, NULL);
    size_t end = 0;
    for (size_t slot = 0; slot < scheduler->running_count; slot++) {
        end += scheduler->parts[slot].count;
        multiply(scheduler->logits[slot], weights.output, VOCABULARY, scheduler->rows[end - 1]);
        sonde_tensor logits = sonde_matrix(SONDE_F32, scheduler->logits[slot], 1, VOCABULARY);
        sonde_logits(scheduler->parts[slot].request, &logits);
    }
    sonde_step_end(NULL, NULL);
    sonde_batch_end(0);
}

static void sample(struct scheduler *scheduler)
{
    for (size_t slot = 0; slot < scheduler->running_count; slot++) {
        struct request *request = scheduler->running[slot];
        const float *logits = scheduler->logits[slot];
        int32_t best = 0;
        for (int32_t token = 1; token < VOCABULARY; token++)
            best = logits[token] > logits[best] ? token : best;
        sonde_sampled(request->traced, best, NULL);
        request->tokens[0] = best;
        request->count = 1;
        request->generated++;
    }
}

static void retire(struct scheduler *scheduler)
{
    size_t kept = 0;
    for (size_t slot = 0; slot < scheduler->running_count; slot++) {
        struct request *request = scheduler->running[slot];
        if (request->generated < request->wanted) {
            scheduler->running[kept++] = request;
            continue;
        }
        printf("request %td: %zu tokens in, %zu out, the last being %" PRId32 "\n",
               request - scheduler->requests, request->prompt_length, request->generated,
               request->tokens[0]);
        sonde_request_free(request->traced);
    }
    scheduler->running_count = kept;
}

static void print_phases(sonde_phase_timer *timer)
{
    printf("\n%-8s %6s %9s %9s %9s\n", "phase", "count", "p50 us", "p99 us", "max us");
    sonde_phase_stats phase;
    for (size_t i = 0; sonde_phase_stats_at(timer, i, &phase); i++)
        printf("%-8s %6" PRIu64 " %9.2f %9.2f %9.2f\n", phase.name, phase.count,
               (double)phase.p50_ns / 1e3, (double)phase.p99_ns / 1e3, (double)phase.max_ns / 1e3);
}

int main(void)
{
    static struct scheduler scheduler;
    make_up_work(&scheduler);
    scheduler.model = sonde_model_new(&(sonde_model_info){
        .size = sizeof(sonde_model_info),
        .name = "toy",
        .runtime = "batching example",
        .layers = LAYERS,
        .hidden = HIDDEN,
        .vocabulary = VOCABULARY,
    });
    sonde_phase_timer *timer = sonde_phase_timer_from_env("BATCHING_TIMING", "scheduler");

    for (uint64_t iteration = 0; scheduler.admitted < REQUESTS || scheduler.running_count > 0;
         iteration++) {
        sonde_phase_start(timer);
        admit(&scheduler, iteration);
        size_t batch_size = scheduler.running_count;
        sonde_phase_mark(timer, "admit");
        gather(&scheduler);
        sonde_phase_mark(timer, "gather");
        forward(&scheduler);
        sonde_phase_mark(timer, "forward");
        sample(&scheduler);
        sonde_phase_mark(timer, "sample");
        retire(&scheduler);
        sonde_phase_mark(timer, "retire");
        sonde_phase_emit(timer, iteration, batch_size);
    }

    if (sonde_phase_enabled(timer))
        print_phases(timer);
    sonde_phase_timer_free(timer);
    sonde_model_free(scheduler.model);
    return 0;
}
