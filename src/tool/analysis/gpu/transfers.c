/* Adds up the copies by phase, direction and tensor.
 *
 * ggml tells of each tensor that is written to a device or read from it. Its scheduler also has a
 * backend fetch tensors by itself, which shows only in the bytes that a split has had `copied`.
 * What the device timed belongs to the copy during which it was launched. A program without ggml
 * has only the device's own copies. */
#include "tool/analysis/gpu/transfers.h"

#include "tool/analysis/activity.h"
#include "tool/base/reorder.h"
#include "tool/dialect/backends.h"
#include "tool/dialect/placement.h"

enum {
    MOST_TOTALS = 1 << 12,
    DIRECTIONS_SHOWN = 5,
    TENSORS_SHOWN = 4
};

enum direction {
    HOST_TO_DEVICE,
    DEVICE_TO_HOST,
    DEVICE_TO_DEVICE,
    SOMEWHERE_TO_DEVICE,
    DIRECTION_UNKNOWN,
    DIRECTIONS
};

static const char *const direction_names[DIRECTIONS] = {"host to device", "device to host",
                                                        "device to device", "to a device"};

struct transfer_key {
    uint32_t activity;
    uint32_t direction;
    uint32_t device; /* + 1, in `words`; 0 if it is not known */
    uint32_t tensor; /* the same */
    uint32_t is_ggmls;
};

struct transfer_total {
    struct transfer_key key;
    uint64_t count;
    uint64_t bytes;
    uint64_t host_ns;
    uint64_t device_ns;
    bool is_uncounted; /* some of it, and so for the others */
    bool is_unsized;
    bool has_host_time;
    bool has_device_time;
};

/* A time in which the device's copies are those of a total. */
struct window {
    uint64_t end;
    uint32_t total; /* + 1 */
};

struct transfers_of_thread {
    /* Of the open graph. */
    uint64_t seen[2]; /* by direction: bytes that no split has accounted for yet */
    uint32_t last_tensor;
    uint32_t last_device; /* a name, or 0 */
    bool has_met_several;
    bool was_on_device; /* in the split before */
    uint64_t split_ended;

    struct window named;
    struct window fetched;
};

/* A window opens, or the device's copy is launched. */
struct moment {
    struct dated at;
    uint32_t thread;
    bool is_named;
    struct window window;
    uint64_t device_ns;
};

struct transfers {
    const struct analysis *analysis;
    struct map words;
    VECTOR(uint32_t) families; /* by name: + 1, in `words` */
    struct map keys;
    VECTOR(struct transfer_total) totals;
    VECTOR(struct transfers_of_thread) threads;
    struct reorder moments;
    bool has_ggmls;
    bool has_splits; /* which the eval callback hides */
};

/* Returns its index + 1. Past a limit, tensors lose their names. */
static uint32_t total_of(struct transfers *transfers, struct transfer_key key)
{
    if (transfers->totals.count >= MOST_TOTALS && !map_holds_of(&transfers->keys, key))
        key.tensor = key.device = 0;
    uint32_t index = map_number_of(&transfers->keys, key);
    vector_at(&transfers->totals, index)->key = key;
    return index + 1;
}

static uint32_t word_of(struct transfers *transfers, struct text word)
{
    return word.size &&
                   (transfers->words.keys.count < MOST_TOTALS || map_holds(&transfers->words, word))
               ? map_number(&transfers->words, word) + 1
               : 0;
}

static uint32_t family_of(struct transfers *transfers, uint32_t name)
{
    uint32_t *family = vector_at(&transfers->families, name);
    if (!*family && name) {
        char *words = tensor_in_any_layer(trace_name(transfers->analysis->trace, name));
        *family = word_of(transfers, text_of(words));
        release(words);
    }
    return *family;
}

static void on_transfer(struct transfers *transfers, struct transfers_of_thread *thread,
                        const struct track *track, const struct event *event)
{
    const struct transfer_event *told = &event->fields->transfer;
    enum direction direction = told->is_read ? DEVICE_TO_HOST : HOST_TO_DEVICE;
    transfers->has_ggmls = true;
    /* Of a weight with experts, only those that are used are sent, in several parts. */
    if (track_is_in_stage(track, STAGE_GRAPH) &&
        (told->bytes >= told->tensor_bytes || event->subject != thread->last_tensor))
        thread->seen[direction] += told->tensor_bytes;
    thread->last_tensor = event->subject;
    if (!query_covers_whole(transfers->analysis->query, event->place))
        return;
    uint32_t number =
        total_of(transfers, (struct transfer_key){activity_of(track), direction,
                                                  word_of(transfers, told->device),
                                                  family_of(transfers, event->subject), true});
    struct transfer_total *total = &transfers->totals.items[number - 1];
    uint64_t ns = MIN(ticks_to_ns(told->duration, event->tick_length), track->now);
    total->count++;
    total->bytes += told->bytes;
    total->host_ns += ns;
    total->has_host_time = true;
    reorder_add(
        &transfers->moments,
        &(struct moment){{track->now - ns}, (uint32_t)track->serial, true, {track->now, number}});
}

static void on_split(struct transfers *transfers, struct transfers_of_thread *thread,
                     const struct track *track, const struct event *event)
{
    const struct trace *trace = transfers->analysis->trace;
    bool is_device = backend_is_device(trace_name(trace, event->subject));
    bool changes_device = is_device && thread->last_device && thread->last_device != event->subject;
    transfers->has_splits = true;
    thread->has_met_several |= changes_device;
    enum direction direction = !is_device                                ? DEVICE_TO_HOST
                               : changes_device && thread->was_on_device ? DEVICE_TO_DEVICE
                               : thread->has_met_several                 ? SOMEWHERE_TO_DEVICE
                                                                         : HOST_TO_DEVICE;
    thread->last_device = is_device ? event->subject : thread->last_device;
    thread->was_on_device = is_device;
    uint64_t *seen = &thread->seen[is_device ? HOST_TO_DEVICE : DEVICE_TO_HOST];
    uint64_t copied = (uint64_t)MAX(event->fields->split.copied, 0);
    uint64_t fetched = copied - MIN(*seen, copied);
    *seen = 0;
    if (fetched == 0 || !transfers->has_ggmls ||
        !query_covers_whole(transfers->analysis->query, event->place))
        return;
    bool knows_device = thread->last_device && (is_device || !thread->has_met_several);
    uint32_t device = knows_device ? word_of(transfers, trace_name(trace, thread->last_device)) : 0;
    uint32_t number =
        total_of(transfers, (struct transfer_key){activity_of(track), direction, device, 0, true});
    transfers->totals.items[number - 1].bytes += fetched;
    transfers->totals.items[number - 1].is_uncounted = true;
    if (thread->split_ended)
        reorder_add(&transfers->moments, &(struct moment){{thread->split_ended},
                                                          (uint32_t)track->serial,
                                                          false,
                                                          {track->now, number}});
}

static void on_kind(void *state, const struct track *track, const struct event *event)
{
    struct transfers *transfers = state;
    struct transfers_of_thread *thread = vector_at(&transfers->threads, track->serial);
    (event->kind == EVENT_SPLIT ? on_split : on_transfer)(transfers, thread, track, event);
}

static void on_stage(void *state, const struct track *track, const struct span *span)
{
    struct transfers *transfers = state;
    struct transfers_of_thread *thread = vector_at(&transfers->threads, track->serial);
    if (span->kind == SPAN_SPLIT)
        thread->split_ended = span->start + span->duration;
    if (span->stage == STAGE_GRAPH)
        *thread = (struct transfers_of_thread){.named = thread->named, .fetched = thread->fetched};
}

/* Returns DIRECTIONS for what stays on one side, or only fills memory. */
static enum direction direction_named(struct text name)
{
    for (enum direction direction = 0; direction <= DEVICE_TO_DEVICE; direction++) {
        if (text_equal(name, text_of(direction_names[direction])))
            return direction;
    }
    return copy_is_between_peers(name) ? DEVICE_TO_DEVICE
           : copy_moves_nothing(name)  ? DIRECTIONS
                                       : DIRECTION_UNKNOWN;
}

static void on_execution(void *state, const struct execution *execution)
{
    struct transfers *transfers = state;
    const struct analysis *analysis = transfers->analysis;
    const struct launch *launch = &execution->launch;
    if (execution->kind != EVENT_COPY || !query_covers_whole(analysis->query, launch->place))
        return;
    enum direction direction = direction_named(trace_name(analysis->trace, execution->name));
    if (direction == DIRECTIONS)
        return;
    uint32_t number =
        total_of(transfers, (struct transfer_key){activity_in(launch->place.phase), direction});
    struct transfer_total *total = &transfers->totals.items[number - 1];
    total->count++;
    total->bytes += (uint64_t)MAX(execution->bytes, 0);
    total->is_unsized |= execution->bytes < 0;
    if (execution->duration < 0)
        return;
    total->device_ns += (uint64_t)execution->duration;
    total->has_device_time = true;
    if (execution->is_enqueued && !launch->node)
        reorder_add(&transfers->moments,
                    &(struct moment){{launch->recorded},
                                     launch->thread,
                                     .device_ns = (uint64_t)execution->duration});
}

static void sweep(void *state, const void *item)
{
    struct transfers *transfers = state;
    const struct moment *moment = item;
    struct transfers_of_thread *thread = vector_at(&transfers->threads, moment->thread);
    if (moment->window.total) {
        *(moment->is_named ? &thread->named : &thread->fetched) = moment->window;
        return;
    }
    struct window window = moment->at.time <= thread->named.end ? thread->named : thread->fetched;
    if (!window.total || moment->at.time > window.end)
        return;
    transfers->totals.items[window.total - 1].device_ns += moment->device_ns;
    transfers->totals.items[window.total - 1].has_device_time = true;
}

struct transfers *transfers_begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_TRANSFER, EVENT_SPLIT, 0};
    struct transfers *transfers = NEW(struct transfers);
    transfers->analysis = analysis;
    transfers->moments = (struct reorder){sizeof(struct moment), sweep, transfers};
    trace_observe(analysis->trace,
                  (struct observer){transfers, .on_kind = on_kind, .kinds = kinds,
                                    .on_stage = on_stage, .on_execution = on_execution});
    return transfers;
}

static const struct table_column columns[] = {
    {"direction", "direction"},
    {"phase", "phase"},
    {"tensor", "tensor", UNIT_LABEL},
    {"device", "device", UNIT_LABEL, true},
    {"count", "copies", UNIT_COUNT, true},
    {"bytes", "bytes", UNIT_BYTES},
    {"bytes_per_token", "per token", UNIT_BYTES},
    {"host_ns", "host's time", UNIT_NS},
    {"device_ns", "device's", UNIT_NS},
    {0},
};

static struct value word_value(const struct transfers *transfers, uint32_t word)
{
    return word ? text_value(transfers->words.keys.items[word - 1]) : NO_VALUE;
}

static void add_row(const struct transfers *transfers, struct table *table,
                    const struct transfer_total *total)
{
    enum activity activity = total->key.activity;
    uint64_t tokens = 0;
    if (activity == ACTIVITY_PREFILL || activity == ACTIVITY_DECODE) {
        const struct phase_totals *phase = &transfers->analysis->overview->phases[activity];
        tokens = transfers->has_ggmls ? phase_timed_tokens(phase) : phase->tokens;
    }
    table_add(table, string_value(direction_names[total->key.direction]),
              string_value(activity_name(activity)), word_value(transfers, total->key.tensor),
              word_value(transfers, total->key.device),
              value_if(!total->is_uncounted, uint_value(total->count)),
              value_if(!total->is_unsized, uint_value(total->bytes)),
              tokens && !total->is_unsized ? uint_value(total->bytes / tokens) : NO_VALUE,
              value_if(total->has_host_time, uint_value(total->host_ns)),
              value_if(total->has_device_time, uint_value(total->device_ns)));
}

static void add_to(struct transfer_total *sum, const struct transfer_total *part)
{
    sum->key = (struct transfer_key){part->key.activity, part->key.direction, .is_ggmls = true};
    sum->count += part->count;
    sum->bytes += part->bytes;
    sum->host_ns += part->host_ns;
    sum->device_ns += part->device_ns;
    sum->is_uncounted |= part->is_uncounted;
    sum->is_unsized |= part->is_unsized;
    sum->has_host_time |= part->has_host_time;
    sum->has_device_time |= part->has_device_time;
}

/* Those of the tokens come first, since loading happens once. */
static int by_interest(const void *first, const void *second)
{
    static const int ranks[ACTIVITY_LIMIT] = {
        [ACTIVITY_DECODE] = 4, [ACTIVITY_PREFILL] = 3, [ACTIVITY_OTHER] = 2, [ACTIVITY_LOAD] = 1};
    const struct transfer_total *a = first;
    const struct transfer_total *b = second;
    return a->key.activity != b->key.activity
               ? ORDER(ranks[b->key.activity], ranks[a->key.activity])
               : ORDER(b->bytes, a->bytes);
}

void transfers_tables(struct transfers *transfers)
{
    const struct analysis *analysis = transfers->analysis;
    reorder_finish(&transfers->moments);
    vector_sort(&transfers->totals, by_interest);
    bool is_partial = transfers->has_ggmls && !transfers->has_splits;
    struct table *table = result_table(
        analysis->result, "transfers",
        is_partial ? "copies, without those that a backend fetched by itself" : "copies", columns);
    struct table *tensors =
        result_table(analysis->result, "transferred_tensors", "copies, by tensor", columns);
    table->rows_shown = query_rows(analysis->query, DIRECTIONS_SHOWN);
    tensors->rows_shown = query_rows(analysis->query, TENSORS_SHOWN);
    struct map keys = {0};
    VECTOR(struct transfer_total) sums = {0};
    vector_each (total, &transfers->totals) {
        if ((bool)total->key.is_ggmls != transfers->has_ggmls)
            continue;
        uint32_t key[] = {total->key.activity, total->key.direction};
        add_to(vector_at(&sums, map_number_of(&keys, key)), total);
        if (transfers->has_ggmls)
            add_row(transfers, tensors, total);
    }
    vector_each (sum, &sums)
        add_row(transfers, table, sum);
}
