/* A request as one `account` event, and back. */
#include "tool/model/inference.h"

/* One of a request's numbers, or an array of them. */
struct stored {
    size_t offset;
    size_t size; /* of one */
    size_t count;
    bool is_time;
    uint64_t limit; /* of an enum or a bool; else 0 */
};

#define SIZE_OF(member) sizeof(((struct request *)0)->member)
#define NUMBER(member)                                       \
    {                                                        \
        offsetof(struct request, member), SIZE_OF(member), 1 \
    }
#define TIME(member)                                               \
    {                                                              \
        offsetof(struct request, member), SIZE_OF(member), 1, true \
    }
#define CHOICE(member, limit)                                              \
    {                                                                      \
        offsetof(struct request, member), SIZE_OF(member), 1, false, limit \
    }
#define FLAG(member) CHOICE(member, 2)
#define ARRAY(member)                                                                              \
    {                                                                                              \
        offsetof(struct request, member), SIZE_OF(member[0]), SIZE_OF(member) / SIZE_OF(member[0]) \
    }

/* The order is that of the event's `numbers`, which docs/format.md lists. Only append. */
static const struct stored stored[] = {
    NUMBER(number),
    NUMBER(process.pid),
    NUMBER(process.rank),
    NUMBER(sequence),
    CHOICE(place.phase, PHASE_LIMIT),
    NUMBER(phases),
    CHOICE(ending, ENDING_COUNT),
    FLAG(has_started),
    TIME(start),
    TIME(prefill_end),
    TIME(first_token),
    TIME(end),
    FLAG(has_prompt),
    FLAG(shares_prompt),
    NUMBER(cached_tokens),
    NUMBER(prompt_tokens),
    NUMBER(decoded_tokens),
    NUMBER(generated_tokens),
    FLAG(has_tokens),
    NUMBER(decodes),
    NUMBER(prompt_end),
    NUMBER(position),
    TIME(account.arrival),
    NUMBER(account.load_ns),
    NUMBER(account.slot_wait_ns),
    NUMBER(account.queued_by.request),
    NUMBER(account.queued_by.prompt_tokens),
    NUMBER(account.queued_by.ns),
    NUMBER(account.before.encoder),
    NUMBER(account.before.sampling),
    NUMBER(account.before.stalled),
    NUMBER(account.after.encoder),
    NUMBER(account.after.sampling),
    NUMBER(account.after.stalled),
    NUMBER(account.stalled_by.request),
    NUMBER(account.stalled_by.prompt_tokens),
    NUMBER(account.stalled_by.ns),
    NUMBER(account.longest_stall),
    NUMBER(account.longest_gap),
    NUMBER(account.drafts.drafted),
    NUMBER(account.drafts.accepted),
    ARRAY(account.drafts.drafted_at),
    ARRAY(account.drafts.accepted_at),
    NUMBER(account.drafts.drafters),
    NUMBER(account.drafts.draft_ns),
    NUMBER(account.drafts.verify_ns),
    NUMBER(account.drafts.measured.passes),
    NUMBER(account.drafts.measured.tokens),
    NUMBER(account.drafts.measured.spent_ns),
    NUMBER(account.drafts.measured.plain_ns),
    NUMBER(account.drafts.measured.most_ns),
    NUMBER(account.drafts.measured.base_ns),
    NUMBER(account.drafts.measured.fixed_ns),
    NUMBER(account.drafts.measured.references),
    NUMBER(account.drafts.bounded.passes),
    NUMBER(account.drafts.bounded.tokens),
    NUMBER(account.drafts.bounded.spent_ns),
    NUMBER(account.drafts.bounded.plain_ns),
    NUMBER(account.drafts.bounded.most_ns),
    NUMBER(account.drafts.bounded.base_ns),
    NUMBER(account.drafts.bounded.fixed_ns),
    NUMBER(account.drafts.bounded.references),
    NUMBER(account.drafts.longest_round),
    NUMBER(account.lost_tokens),
    NUMBER(account.sent_tokens),
    CHOICE(account.overflow, OVERFLOW_LIMIT),
    FLAG(account.was_cut_off),
    NUMBER(account.limits.size),
    NUMBER(account.limits.slot_size),
    NUMBER(account.limits.batch_size),
    NUMBER(account.limits.slots),
    NUMBER(account.limits.window),
    FLAG(account.limits.is_recurrent),
    NUMBER(account.slow_ns),
    FLAG(account.is_running),
    FLAG(began_unread),
    CHOICE(account.cache_miss.cause, MISS_LIMIT),
    FLAG(account.cache_miss.is_served),
    FLAG(account.cache_miss.shows_ids),
    NUMBER(account.cache_miss.tokens),
    NUMBER(account.cache_miss.position),
    NUMBER(account.cache_miss.earlier),
    NUMBER(account.cache_miss.evicted_by),
    FLAG(account.cache_miss.now.is_at_start),
    FLAG(account.cache_miss.now.is_at_end),
    FLAG(account.cache_miss.before.is_at_start),
    FLAG(account.cache_miss.before.is_at_end),
    NUMBER(account.cache_wait_ns),
    NUMBER(account.preemptions),
    NUMBER(account.preempted_ns),
    NUMBER(account.recomputed_tokens),
};

#define EACH_STORED(field) \
    for (const struct stored *field = stored; field < stored + COUNT_OF(stored); field++)

/* Numbers are little-endian here too. */
static int64_t load(const struct request *request, const struct stored *field, size_t index)
{
    int64_t value = 0;
    memcpy(&value, (const char *)request + field->offset + index * field->size, field->size);
    return value;
}

static void store(struct request *request, const struct stored *field, size_t index, int64_t value)
{
    value = field->limit && (uint64_t)value >= field->limit ? 0 : value;
    char *place = (char *)request + field->offset + index * field->size;
    if (field->size == sizeof value)
        memcpy(place, &value, sizeof value);
    else
        memcpy(place, &value, field->size);
}

static uint64_t recorded_context(const struct reader *reader, uint32_t number)
{
    uint64_t key[2] = {0};
    if (number > 0)
        memcpy(key, reader->inference->context_keys.keys.items[number - 1].bytes, sizeof key);
    return key[1];
}

struct account_event account_event_of(const struct trace *trace, const struct request *request,
                                      struct account_space *space)
{
    const struct history *history = &trace->history;
    int64_t latest = (int64_t)history->time_base;
    EACH_STORED(field)
    latest = field->is_time ? MAX(latest, load(request, field, 0)) : latest;
    size_t count = 0;
    EACH_STORED(field)
    {
        for (size_t i = 0; i < field->count; i++) {
            int64_t value = load(request, field, i);
            space->numbers[count++] = field->is_time && value > 0 ? latest - value + 1 : value;
        }
    }
    struct account_event event = {
        .model = request->place.model,
        .process = request->process.number - history->process_base,
        .program = text_of(""),
        .context = recorded_context(trace->reader, request->place.context),
        .time_ns = (uint64_t)latest - history->time_base,
        .numbers = {space->numbers, count},
        .text = snippet_text(&request->account.cache_miss.now),
        .earlier_text = snippet_text(&request->account.cache_miss.before),
    };
    vector_each (process, &trace->reader->processes) {
        if ((*process)->id.number == request->process.number && (*process)->name.size > 0)
            event.program = (*process)->name;
    }
    return event;
}

static void take_numbers(struct request *request, struct list numbers, uint64_t latest)
{
    size_t at = 0;
    EACH_STORED(field)
    {
        for (size_t i = 0; i < field->count && at < numbers.count; i++) {
            int64_t value = numbers.items[at++];
            if (field->is_time && value > 0)
                value = (int64_t)((latest - MIN((uint64_t)value - 1, latest)) & INT64_MAX);
            store(request, field, i, value);
        }
    }
}

static bool holds_process(struct trace *trace, struct process_id id, struct text program)
{
    if (!trace->selection.process)
        return true;
    struct text name = text_copy(program);
    bool is_held = selection_holds_process(&trace->selection, id, name.bytes);
    release((void *)name.bytes);
    trace->has_selected_process |= is_held;
    return is_held;
}

void account_follow(struct reader *reader, const struct track *track,
                    const struct account_event *event)
{
    struct trace *trace = reader->trace;
    reader->accounts_in_part++;
    if (reader->is_silent)
        return;
    struct open_request open = {
        {.place = NOWHERE, .first_work = UNKNOWN, .account = account_new()}};
    struct request *request = &open.request;
    take_numbers(request, event->numbers, trace->history.time_base + event->time_ns);
    snippet_set(&request->account.cache_miss.now, event->text);
    snippet_set(&request->account.cache_miss.before, event->earlier_text);
    struct process process = {.id.number = history_process_number(reader, event->process)};
    struct model *model = process_model(trace, track->process, event->model);
    request->process.number = process.id.number;
    request->place.model = model->id;
    request->place.context = context_number(reader, &process, event->context);
    if (request->has_started)
        model_computes(trace, model, PHASE_PREFILL, true);
    request->place.is_left_out = !holds_process(trace, request->process, event->program) ||
                                 model->is_left_out || !trace_holds_request(trace, request->number);
    model->is_used |= request->has_started && !request->place.is_left_out;
    trace->history.reduced_requests++;
    request_tell(reader, &open);
}
