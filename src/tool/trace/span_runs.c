/* Finds a block's runs of plain spans. */
#include "tool/trace/span_runs.h"

enum {
    /* A block is not searched unless one event in so many begins a plain span. */
    EVENTS_PER_BEGIN = 16,
    TAGS_SAMPLED = 1024,
    TAG_SIZE = sizeof(uint32_t)
};

/* An open span, or at the bottom whatever lies around a stretch of plain events. */
struct level {
    struct span_run children; /* those that have ended */
    uint64_t start;
    uint32_t id;
};

/* It stays in registers, so all that takes one is inlined. */
struct search {
    const struct text *columns;
    uint64_t tick_length;
    const char *tag;
    const char *tags_end;
    struct cursor times;
    struct cursor payloads;
    uint64_t ticks;
    uint64_t now;
    uint32_t spans;
};

static inline uint32_t tag_at(const char *bytes)
{
    uint32_t tag = 0;
    memcpy(&tag, bytes, sizeof tag);
    return tag;
}

INLINED void mark(struct block_position *position, const struct search *search)
{
    const struct text *columns = search->columns;
    position->offsets[COLUMN_TAGS] = (uint32_t)(search->tag - columns[COLUMN_TAGS].bytes);
    position->offsets[COLUMN_TIMES] =
        (uint32_t)((const char *)search->times.at - columns[COLUMN_TIMES].bytes);
    position->offsets[COLUMN_PAYLOADS] =
        (uint32_t)((const char *)search->payloads.at - columns[COLUMN_PAYLOADS].bytes);
    position->spans = search->spans;
    position->ticks = search->ticks;
}

/* Moves past one event, and returns its payload. */
INLINED struct text advance(struct search *search, uint32_t tag)
{
    search->tag += TAG_SIZE;
    search->ticks += cursor_varint(&search->times);
    return UNLIKELY(tag & TAG_HAS_PAYLOAD) ? cursor_text(&search->payloads) : text_of("");
}

INLINED bool has_failed(const struct search *search)
{
    return search->times.failed || search->payloads.failed;
}

/* The same. Returns false if it is malformed, or its time has wrapped round. */
INLINED bool advance_in_time(struct search *search, uint32_t tag)
{
    uint64_t before = search->now;
    advance(search, tag);
    search->now = ticks_to_ns(search->ticks, search->tick_length);
    return !has_failed(search) && search->now >= before;
}

INLINED void begin_level(struct level *level, const struct search *search, uint32_t id)
{
    mark(&level->children.from, search);
    level->children.to.spans = search->spans;
    level->children.outermost_ns = 0;
    level->start = search->now;
    level->id = id;
}

/* Goes on until it has passed an event that cannot be in a run, or has come to one that is no plain
 * span's. What stays open then is in no run, but its children are. */
INLINED void pair_spans(struct search *search, struct span_runs *runs, struct closed_spans *spans)
{
    struct level levels[RUN_MOST_DEPTH + 1];
    struct level *top = levels;
    search->now = ticks_to_ns(search->ticks, search->tick_length);
    begin_level(top, search, 0);
    while (search->tag < search->tags_end) {
        uint32_t tag = tag_at(search->tag);
        uint32_t id = tag_id(tag);
        uint64_t start = 0;
        uint64_t children = 0;
        if (tag_kind(tag) == EVENT_BEGIN && top < levels + RUN_MOST_DEPTH) {
            if (UNLIKELY(!advance_in_time(search, tag)))
                break;
            start = search->now;
            tag = search->tag < search->tags_end ? tag_at(search->tag) : 0;
            if (tag_kind(tag) != EVENT_END) {
                begin_level(++top, search, id);
                continue;
            }
            /* One without children needs no level. */
            if (UNLIKELY(!advance_in_time(search, tag) || search->now - start > UINT32_MAX))
                break;
        } else if (tag_kind(tag) == EVENT_END && top > levels) {
            id = top->id;
            start = top->start;
            children = top->children.outermost_ns;
            if (UNLIKELY(!advance_in_time(search, tag) || search->now - start > UINT32_MAX))
                break;
            top--;
        } else {
            break;
        }
        uint64_t duration = search->now - start;
        spans[search->spans++] =
            (struct closed_spans){id, (uint32_t)duration, (uint32_t)(duration - children), 1};
        top->children.outermost_ns += duration;
        mark(&top->children.to, search);
    }
    for (const struct level *level = levels; level <= top; level++) {
        if (level->children.to.spans - level->children.from.spans >= RUN_LEAST_SPANS)
            runs->items[runs->count++] = level->children;
    }
}

/* Returns false if the event is malformed. */
INLINED bool pass_event(struct search *search, struct list_space *lists)
{
    uint32_t tag = tag_at(search->tag);
    struct text payload = advance(search, tag);
    if (tag_kind(tag) == EVENT_THREAD) {
        union event_fields fields;
        if (!payload_decode(EVENT_THREAD, payload, &fields, lists))
            return false;
        search->ticks = fields.thread.ticks;
    }
    return !has_failed(search);
}

/* Short spans have few durations between them. A collision only makes one group more. */
static void group_spans(struct span_runs *runs, struct span_scratch *scratch)
{
    uint32_t count = 0;
    for (struct span_run *run = runs->items; run < runs->items + runs->count; run++) {
        const uint32_t first = count;
        const struct closed_spans *end = scratch->spans + run->to.spans;
        for (const struct closed_spans *span = scratch->spans + run->from.spans; span < end;
             span++) {
            uint32_t hash = (span->id << 16 ^ span->self << 8 ^ span->duration) * 0x9E3779B1;
            uint32_t *latest = &scratch->latest_group[hash >> (32 - RUN_GROUP_BITS)];
            struct closed_spans *group = &runs->groups[*latest];
            if (*latest - first < count - first && group->id == span->id &&
                group->duration == span->duration && group->self == span->self) {
                group->count++;
            } else {
                *latest = count;
                runs->groups[count++] = *span;
            }
        }
        run->first_group = first;
        run->groups = count - first;
    }
}

/* Looks at neighbours, since begins and ends may take turns. */
static bool is_worth_searching(struct text tags)
{
    size_t count = tags.size / TAG_SIZE;
    size_t seen = 0;
    size_t begins = 0;
    for (size_t i = 0; i + 1 < count; i += 2 + count / TAGS_SAMPLED, seen += 2) {
        for (size_t j = i; j < i + 2; j++)
            begins += tag_kind(tag_at(tags.bytes + j * TAG_SIZE)) == EVENT_BEGIN;
    }
    return begins * EVENTS_PER_BEGIN >= seen;
}

void span_runs_find(struct span_runs *runs, struct span_scratch *scratch,
                    const struct text *columns, uint64_t tick_length)
{
    struct text tags = columns[COLUMN_TAGS];
    runs->count = 0;
    if (!is_worth_searching(tags))
        return;
    struct search search = {
        columns,
        tick_length,
        tags.bytes,
        tags.bytes + MIN(tags.size / TAG_SIZE, BLOCK_MAX_EVENTS) * TAG_SIZE,
        cursor_over(columns[COLUMN_TIMES].bytes, columns[COLUMN_TIMES].size),
        cursor_over(columns[COLUMN_PAYLOADS].bytes, columns[COLUMN_PAYLOADS].size)};
    while (search.tag < search.tags_end && pass_event(&search, &scratch->lists))
        pair_spans(&search, runs, scratch->spans);
    group_spans(runs, scratch);
}
