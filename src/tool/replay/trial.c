/* Computes a case, holds the results against arithmetic, and times it. */
#include "tool/replay/trial.h"

#include <stdio.h>

#include "core/ring/clock.h"
#include "tool/replay/computation.h"
#include "tool/replay/signatures.h"
#include "tool/stats/sample.h"
#include "tool/verify/case_file.h"

enum {
    STATUS_NO_MEMORY = -2, /* ggml's */
    /* Up to so many terms, which take some tenths of a second, every value is checked. */
    MOST_TERMS = 1 << 24,
    TERMS_PER_VALUE = 16,
    FEWEST_TIMED_RUNS = 3,
    MOST_TIMED_RUNS = 200,
    TIMING_NS = 100000000
};

/* False if the backend says that it failed. */
static bool compute(const struct computation *computation, struct outcome *outcome)
{
    outcome->is_computing = true;
    int status = computation_run(computation);
    outcome->is_computing = false;
    if (status == STATUS_NO_MEMORY)
        fail("the backend ran out of memory");
    if (status != GGML_SUCCESS) {
        outcome->verdict = REPLAYED_CRASHED;
        snprintf(outcome->words, sizeof outcome->words, "failed with status %d", status);
    }
    return status == GGML_SUCCESS;
}

static enum effort effort_for(const struct op_case *op_case)
{
    double terms = 0;
    group_each (node, &op_case->graph, case_group(op_case)) {
        const struct tensor *extent = extent_of(&op_case->graph, node);
        int64_t each = op_of(node)->terms ? op_of(node)->terms(&op_case->graph, node) : 0;
        terms += (double)(extent->shape[0] * rows_of(extent)) * (double)(each + TERMS_PER_VALUE);
    }
    return terms <= MOST_TERMS ? EFFORT_ALL : EFFORT_THOROUGH;
}

/* The parts that were wrong are judged apart, since a small error that they share would be lost
 * among the zeros that stand for what a case left out. Returns the check that found more. */
static struct check *judge(const struct op_case *op_case, struct verdict *verdict)
{
    const struct graph *graph = &op_case->graph;
    struct group group = case_group(op_case);
    struct check *own = check_begin(graph, group, op_case->parts);
    struct check *wide =
        check_begin(graph, group, sample_group(graph, group, effort_for(op_case), 0));
    struct verdict of_own = check_finish(own), of_wide = check_finish(wide);
    bool is_own = of_own.share_of_allowed > of_wide.share_of_allowed || of_wide.values == 0;
    *verdict = is_own ? of_own : of_wide;
    verdict->values = MAX(of_own.values, of_wide.values);
    if (verdict->values == 0)
        fail("no value could be compared, because %s",
             of_wide.obstacle ? of_wide.obstacle : "none has finite inputs");
    return is_own ? own : wide;
}

static void time_it(const struct computation *computation, struct outcome *outcome)
{
    sample times = {0};
    uint64_t began = clock_ns(CLOCK_MONOTONIC), now = began;
    while (times.count < FEWEST_TIMED_RUNS ||
           (times.count < MOST_TIMED_RUNS && now - began < TIMING_NS)) {
        uint64_t before = now;
        if (!compute(computation, outcome))
            return;
        now = clock_ns(CLOCK_MONOTONIC);
        *vector_push(&times) = (double)(now - before);
    }
    outcome->time_ns = summary_of(&times).median;
    outcome->timed_runs = times.count;
}

void trial_run(const struct backend *backend, const struct op_case *whole,
               const struct trial *trial, struct outcome *outcome)
{
    struct op_case *op_case = case_cut(whole, &trial->cut);
    const struct graph *graph = &op_case->graph;
    const char *misfit = case_misfit(op_case);
    if (misfit)
        fail("%s", misfit);
    const struct computation *computation = computation_of(backend, op_case);
    for (size_t i = graph->tensor_count; i-- > graph->node_count;) {
        if (graph->tensors[i].flags & TENSOR_WEIGHT)
            memcpy(outcome->buffer, graph->tensors[i].backend, sizeof outcome->buffer);
    }
    if (trial->save_path) /* as yet without values, in case the kernel crashes */
        case_write(trial->save_path, op_case);
    if (!compute(computation, outcome))
        return;

    struct verdict verdict;
    struct check *check = judge(op_case, &verdict);
    outcome->values = verdict.values;
    outcome->share_of_allowed = verdict.share_of_allowed;
    outcome->worst = verdict.worst;
    outcome->is_unwritten = looks_unwritten(verdict.worst.seen);
    if (verdict_is_wrong(&verdict)) {
        struct wrong_op wrong = {graph, case_group(op_case), check, check_pattern(check)};
        snprintf(outcome->pattern, sizeof outcome->pattern, "%s", wrong.pattern.name);
        snprintf(outcome->words, sizeof outcome->words, "%s", wrong.pattern.words);
        if (trial->save_path)
            case_write(trial->save_path, case_of(&wrong));
    }
    outcome->verdict = verdict_is_wrong(&verdict) ? REPLAYED_WRONG : REPLAYED_RIGHT;
    if (trial->is_timed)
        time_it(computation, outcome);
}
