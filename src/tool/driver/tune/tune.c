/* The stages of `tune`. */
#include "tool/driver/tune/tune.h"

#include <math.h>

#include "core/random.h"
#include "core/ring/clock.h"
#include "tool/base/files.h"
#include "tool/driver/tune/session.h"

/* A run replays no more traffic than lets so many fit in the time. */
static const uint64_t RUNS_TO_FIT = 40;

static bool run_pairs(struct tune *tune, uint64_t pairs)
{
    struct candidate *sides[] = {tune->own, tune->best};
    struct dice dice = {clock_ns(CLOCK_REALTIME)};
    while (tune->confirming[0].count < pairs) {
        size_t order[COUNT_OF(sides)];
        dice_shuffle(&dice, order, COUNT_OF(order));
        for (size_t i = 0; i < COUNT_OF(order); i++) {
            json_t *run = trial_timed(tune, sides[order[i]], false);
            if (!run) {
                tune->confirming[0].count = tune->confirming[1].count = 0;
                return false;
            }
            *vector_push(&tune->confirming[order[i]]) = run;
        }
    }
    return true;
}

/* None of the search's runs counts. If the new ones scatter more than those, more are added, once.
 * Their mean has no say in that: going on until it pleases would make false gains common. */
static void confirm(struct tune *tune)
{
    if (!run_pairs(tune, pairs_to_confirm(tune, NAN)))
        return;
    struct ratio ratio = confirmed(tune, tune->metric).ratio;
    run_pairs(tune, pairs_to_confirm(tune, ratio.error * sqrt((double)ratio.count)));
}

struct result *tune(const struct tune_options *options)
{
    static const char *const metrics[] = {[GOAL_TOTAL] = METRIC_TOTAL,
                                          [GOAL_FIRST_TOKEN] = METRIC_TTFT,
                                          [GOAL_TOKENS] = METRIC_TOKENS,
                                          [GOAL_THROUGHPUT] = METRIC_THROUGHPUT};
    struct tune state = {
        options,
        options->traffic ? traffic_read(options->traffic, options->time_ns / RUNS_TO_FIT) : NULL,
        metrics[options->goal],
        NEW(struct result),
        progress_begin((options->time_ns + 999999999) / 1000000000),
        clock_ns(CLOCK_MONOTONIC),
        .reference = format("%s/first.sonde", folder_for_scratch()),
    };
    spawn_take_signals();
    state.best = state.own = NEW(struct candidate);
    *state.own = (struct candidate){.command = llama_command_of(&options->command), .kl = NAN};
    *vector_push(&state.candidates) = state.own;
    if (!spawn_interruption()) {
        llama_run_check(&state.own->command, state.traffic);
        plan_tries(&state);
    }
    if (trial_first(&state)) {
        plan_from_profile(&state);
        search(&state);
    }
    if (state.best != state.own && !state.own->refusal && !is_over_memory(&state, state.best))
        confirm(&state);
    progress_clear(state.progress);
    report_tuning(&state);
    return state.result;
}
