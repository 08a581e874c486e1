/* Lists requests. */
#include "tool/analysis/requests/table.h"

#include "tool/dialect/remedies.h"

enum {
    SLOWEST_KEPT = 20
};

const struct table_column request_columns[] = {
    {"request", "request"},
    {"model"},
    {"ending", "ending", UNIT_LABEL, true},
    {"cached_tokens", "cached", UNIT_TALLY},
    {"prompt_tokens", "computed", UNIT_COUNT},
    {"generated_tokens", "output", UNIT_TALLY},
    {"drafted_tokens", "drafted", UNIT_TALLY, true},
    {"accepted_tokens", "accepted", UNIT_TALLY, true},
    {"preemptions", "preempted", UNIT_TALLY, true},
    {"queue_ns", "queue", UNIT_NS_PART},
    {"load_ns", "load", UNIT_NS_PART},
    {"encoder_ns", "encoder", UNIT_NS_PART},
    {"prefill_ns", "prefill", UNIT_NS, true},
    {"decode_ns", "decode", UNIT_NS_PART},
    {"sampling_ns", "sampling", UNIT_NS_PART, true},
    {"stalled_ns", "stalled", UNIT_NS_PART},
    {"total_ns", "total", UNIT_NS, .is_vital = true},
    {"ttft_ns", "first token", UNIT_NS_PART, .is_vital = true},
    {"mean_latency_ns"},
    {"longest_gap_ns"},
    {"stalled_by"},
    {"draft_ns"},
    {"verify_ns"},
    {"lost_tokens"},
    {"preempted_ns"},
    {"recomputed_tokens"},
    {"cache_miss"},
    {"cache_miss_ns"},
    {"start_ns"},
    {"sequence"},
    {"pid"},
    {"rank"},
    {0},
};

void request_row_add(struct table *table, const struct trace *trace, const struct request *request)
{
    const struct request_account *account = &request->account;
    const struct draft_account *drafts = &account->drafts;
    struct time_split split = request_split(request);
    bool has_arrival = account->arrival >= 0;
    bool has_counts = request->has_prompt || !request->has_started;
    bool is_sampled = request->generated_tokens > 0 || request->decodes == 0;
    const struct model *model = trace_model(trace, request->place.model);
    bool shows_sampling =
        split.sampling > 0 || !(is_ollama(model->about.runtime) || is_vllm(model->about.runtime));
    const char *ending = account->is_running ? "running"
                         : request->ending   ? ending_name(request->ending)
                                             : NULL;
    table_add(table, value_if(request->number != NO_NUMBER_YET, uint_value(request->number)),
              string_value(model->label), string_value(ending),
              value_if(has_counts, uint_value(request->cached_tokens)),
              value_if(has_counts, uint_value(request->prompt_tokens)),
              value_if(is_sampled, uint_value(request->generated_tokens)),
              uint_value(drafts->drafted), value_if(is_sampled, uint_value(drafts->accepted)),
              uint_value(account->preemptions), value_if(has_arrival, uint_value(split.queue)),
              value_if(has_arrival, uint_value(split.load)), uint_value(split.encoder),
              uint_value(split.prefill), uint_value(split.decode),
              value_if(shows_sampling, uint_value(split.sampling)), uint_value(split.stalled),
              uint_value(split.total), count_value(split.first_token), count_value(split.per_token),
              value_if(split.per_token >= 0, uint_value(account->longest_gap)),
              count_value(account->stalled_by.request), uint_value(drafts->draft_ns),
              uint_value(drafts->verify_ns), uint_value(account->lost_tokens),
              uint_value(account->preempted_ns), uint_value(account->recomputed_tokens),
              string_value(miss_cause_name(account->cache_miss.cause)),
              value_if(account->cache_miss.cause, uint_value(cache_miss_ns(request))),
              uint_value(request_began(request)), count_value(request->sequence),
              value_if(request->process.pid, uint_value(request->process.pid)),
              count_value(request->process.rank));
}

struct request_list {
    const struct analysis *analysis;
    struct table rows;
    size_t most;
    uint64_t left_out;
    size_t slowest_count;
    uint64_t waits[SLOWEST_KEPT]; /* the longest first */
    struct request slowest[SLOWEST_KEPT];
};

static void keep_if_slow(struct request_list *list, const struct request *request)
{
    struct time_split split = request_split(request);
    uint64_t wait = split.first_token < 0
                        ? split.total
                        : (uint64_t)split.first_token + request->account.after.stalled;
    if (list->slowest_count == SLOWEST_KEPT && wait <= list->waits[SLOWEST_KEPT - 1])
        return;
    list->slowest_count += list->slowest_count < SLOWEST_KEPT;
    size_t at = list->slowest_count - 1;
    for (; at > 0 && list->waits[at - 1] < wait; at--) {
        list->waits[at] = list->waits[at - 1];
        list->slowest[at] = list->slowest[at - 1];
    }
    list->waits[at] = wait;
    list->slowest[at] = *request;
}

static void on_request(void *state, const struct request *request)
{
    struct request_list *list = state;
    if (!query_covers_request(list->analysis->query, request))
        return;
    keep_if_slow(list, request);
    if (table_rows(&list->rows) < list->most)
        request_row_add(&list->rows, list->analysis->trace, request);
    else
        list->left_out++;
}

struct request_list *request_list_begin(const struct analysis *analysis, size_t most)
{
    struct request_list *list = NEW(struct request_list);
    list->analysis = analysis;
    list->rows = (struct table){.columns = request_columns, .width = COUNT_OF(request_columns) - 1};
    list->most = most;
    trace_observe(analysis->trace, (struct observer){list, .on_request = on_request});
    return list;
}

static int by_number(const void *a, const void *b)
{
    return ORDER(((const struct value *)a)->u, ((const struct value *)b)->u);
}

const struct table_column *columns_of_models(const struct trace *trace,
                                             const struct table_column *all)
{
    size_t count = 1;
    while (all[count - 1].key)
        count++;
    struct table_column *columns = memcpy(allocate(count, sizeof *all), all, count * sizeof *all);
    for (struct table_column *column = columns; column->key; column++) {
        if (strcmp(column->key, "model") == 0)
            column->title = trace_leaders(trace) > 1 ? "model" : NULL;
    }
    return columns;
}

struct table *request_list_table(struct request_list *list, uint64_t *left_out)
{
    const struct analysis *analysis = list->analysis;
    struct table *table = result_table(analysis->result, "requests", "requests",
                                       columns_of_models(analysis->trace, request_columns));
    table->cells = list->rows.cells;
    if (table_rows(table) > 1)
        qsort(table->cells.items, table_rows(table), table->width * sizeof(struct value),
              by_number);
    *left_out = list->left_out;
    return table;
}

struct table *request_list_slowest(const struct request_list *list, const char *title, size_t rows)
{
    const struct analysis *analysis = list->analysis;
    struct table *table = result_table(analysis->result, "slowest_requests", title,
                                       columns_of_models(analysis->trace, request_columns));
    for (size_t i = 0; i < MIN(list->slowest_count, rows); i++)
        request_row_add(table, analysis->trace, &list->slowest[i]);
    return table;
}
