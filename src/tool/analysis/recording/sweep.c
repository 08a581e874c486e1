/* Counts llama-bench's tests. Each has a context of its own, and for one model and one setting it
 * runs at most one that decodes and one that only reads a prompt. */
#include "tool/analysis/recording/sweep.h"

struct bench_test {
    uint64_t process;
    uint16_t model;
    bool decodes;
    bool is_covered; /* by the filters */
};

struct sweep {
    const struct query *query;
    VECTOR(struct bench_test) by_context;
};

static void on_batch(void *state, const struct track *track, const struct span *span)
{
    struct sweep *sweep = state;
    if (span->place.phase == PHASE_WARMUP ||
        !text_equal(track->process->name, text_of("llama-bench")))
        return;
    struct bench_test *test = vector_at(&sweep->by_context, span->place.context);
    test->process = track->process->id.number;
    test->model = span->place.model;
    test->decodes |= span->place.phase == PHASE_DECODE;
    test->is_covered |= query_covers(sweep->query, span->place);
}

struct sweep *sweep_begin(const struct analysis *analysis)
{
    struct sweep *sweep = NEW(struct sweep);
    sweep->query = analysis->query;
    trace_observe(analysis->trace, (struct observer){sweep, .on_batch = on_batch});
    return sweep;
}

static bool mixes_settings(const struct sweep *sweep)
{
    struct map seen = {0};
    vector_each (test, &sweep->by_context) {
        uint64_t key[] = {test->process, test->model, test->decodes};
        if (!test->is_covered)
            continue;
        if (map_holds_of(&seen, key))
            return true;
        map_number_of(&seen, key);
    }
    return false;
}

void sweep_finish(const struct analysis *analysis)
{
    if (!mixes_settings(analysis->sweep))
        return;
    result_fact(analysis->result, "mixes_settings", bool_value(true));
    result_headline(analysis->result, "these figures mix several settings of llama-bench",
                    "--request chooses among them");
}
