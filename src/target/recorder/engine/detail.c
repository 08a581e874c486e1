/* Chooses the passes in which each worker's waits are timed. Under --keep, chooses those whose
 * nodes are timed at all: a rare sample, and those that follow a slow token. Threads may race on
 * the counts, which only shifts that choice. */
#include "core/random.h"
#include "target/recorder/engine/engine.h"
#include "target/recorder/thread.h"

/* Timing a pass costs up to 2% of it. These keep the mean of that below 0.1%. */
enum {
    DECODES_PER_SAMPLE = 128,
    PREFILLS_PER_SAMPLE = 32,
    SAMPLES_PER_EPOCH = 16,
    BURST_PASSES = 32,
    PASSES_PER_BURST = 1024,
    BURSTS_IN_A_ROW = 4
};

/* A short run has all its waits. After that one in so many decode passes has them, at random, so
 * that the choice cannot fall in step with a program's own rhythm. */
enum {
    FIRST_DECODES_WITH_WAITS = 16,
    DECODES_PER_WAITS = 16
};

/* Without --slow-token, a slow token takes so many times the usual, and a person can notice it. */
enum {
    SLOW_FACTOR = 4,
    NOTICED_NS = 100000000,
    TOKENS_TO_LEARN = 8,
    PACE_MEMORY = 32
};

static _Atomic uint64_t passes_by_phase[PHASE_LIMIT];
static _Atomic uint64_t burst_left;
static _Atomic uint64_t debt; /* the passes that must go by to make up for the bursts so far */
static THREAD_LOCAL enum pass_detail latest;
static THREAD_LOCAL bool omits_waits;

#define LOAD(value) atomic_load_explicit(&(value), memory_order_relaxed)
#define STORE(value, to) atomic_store_explicit(&(value), (to), memory_order_relaxed)

bool recorder_wants_detail(void)
{
    return latest != DETAIL_NONE;
}

bool recorder_wants_waits(void)
{
    return !omits_waits;
}

static bool samples_waits(sonde_model *model)
{
    uint64_t number = LOAD(model->decodes);
    STORE(model->decodes, number + 1);
    return number < FIRST_DECODES_WITH_WAITS ||
           dice_below(&(struct dice){.throws = number}, DECODES_PER_WAITS) == 0;
}

/* A reader may not have the older events, in which the nodes' shapes were told. */
static enum pass_detail choose(enum phase phase)
{
    uint64_t owed = LOAD(debt);
    uint64_t left = LOAD(burst_left);
    STORE(debt, owed - (owed > 0));
    if (left > 0) {
        STORE(burst_left, left - 1);
        if (left == BURST_PASSES)
            thread_begin_epoch();
        return DETAIL_AFTER_SLOW;
    }
    uint64_t number = LOAD(passes_by_phase[phase]);
    uint64_t period = phase == PHASE_PREFILL ? PREFILLS_PER_SAMPLE : DECODES_PER_SAMPLE;
    STORE(passes_by_phase[phase], number + 1);
    if (number % (period * SAMPLES_PER_EPOCH) == 0)
        thread_begin_epoch();
    return number % period == 0 ? DETAIL_SAMPLE : DETAIL_NONE;
}

enum pass_detail detail_begin_pass(sonde_model *model, enum phase phase, bool is_nested)
{
    const struct session *session = recorder_session();
    omits_waits = model && phase == PHASE_DECODE && session->ops != OPS_WAITS &&
                  !session->samples_detail && !samples_waits(model);
    if (!session->samples_detail || phase == PHASE_WARMUP)
        latest = DETAIL_ALL;
    else if (!is_nested)
        latest = choose(phase);
    return latest;
}

void detail_end_pass(void)
{
    omits_waits = false;
}

static void note_slow(sonde_request *request, uint64_t ns)
{
    recorder_slot_changed(request, SLOT_SLOW, (int64_t)ns);
    uint64_t owed = LOAD(debt);
    if (LOAD(burst_left) > 0 || owed > (uint64_t)(BURSTS_IN_A_ROW - 1) * PASSES_PER_BURST)
        return;
    STORE(debt, owed + PASSES_PER_BURST);
    STORE(burst_left, BURST_PASSES);
}

static bool is_slow(uint64_t ns, bool knows_pace, uint64_t usual)
{
    uint64_t limit = recorder_session()->slow_token_ns;
    return limit ? ns > limit : knows_pace && ns > MAX(SLOW_FACTOR * usual, usual + NOTICED_NS);
}

static void judge_prompt(sonde_request *request, uint64_t ns)
{
    struct pace *pace = &request->model->pace;
    uint64_t tokens = LOAD(pace->prompt_tokens);
    double share = (double)request->turn.paced_prompt / (double)MAX(tokens, 1);
    uint64_t usual = (uint64_t)(share * (double)LOAD(pace->prompt_ns)) + LOAD(pace->token_ns);
    if (is_slow(ns, tokens > 0, usual))
        note_slow(request, ns);
}

void detail_note_prompt(sonde_request *request, size_t tokens)
{
    struct turn *turn = &request->turn;
    if (!recorder_session()->samples_detail)
        return;
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (turn->paced_prompt > 0)
        judge_prompt(request, now - turn->paced_ns);
    else
        turn->paced_ns = now;
    turn->paced_prompt += tokens;
}

static uint64_t faded(uint64_t value)
{
    return value - value / PACE_MEMORY;
}

/* The pace starts as the least of the first tokens, and no outlier moves it far. */
static void judge_token(sonde_request *request, uint64_t ns)
{
    struct pace *pace = &request->model->pace;
    uint64_t seen = LOAD(pace->tokens);
    uint64_t usual = seen ? LOAD(pace->token_ns) : ns;
    if (is_slow(ns, seen >= TOKENS_TO_LEARN, usual))
        note_slow(request, ns);
    STORE(pace->tokens, seen + 1);
    STORE(pace->token_ns, seen < TOKENS_TO_LEARN
                              ? MIN(usual, ns)
                              : faded(usual) + MIN(ns, SLOW_FACTOR * usual) / PACE_MEMORY + 1);
}

/* The tokens of an accepted draft come at once, and count as one. */
void detail_note_token(sonde_request *request)
{
    struct turn *turn = &request->turn;
    if (!recorder_session()->samples_detail || turn->paced_pass == turn->pass)
        return;
    struct pace *pace = &request->model->pace;
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    uint64_t ns = now - turn->paced_ns;
    if (turn->paced_prompt > 0) {
        judge_prompt(request, ns);
        STORE(pace->prompt_ns, faded(LOAD(pace->prompt_ns)) + ns);
        STORE(pace->prompt_tokens, faded(LOAD(pace->prompt_tokens)) + turn->paced_prompt);
    } else if (turn->paced_ns > 0) {
        judge_token(request, ns);
    }
    turn->paced_prompt = 0;
    turn->paced_ns = now;
    turn->paced_pass = turn->pass;
}
