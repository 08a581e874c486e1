/* Decodes blocks for a program's own sink. */
#include "target/recorder/self/sink.h"

#include <stdlib.h>
#include <unistd.h>

#include "core/format/file.h"
#include "core/format/payload.h"
#include "core/format/public_event.h"
#include "core/ring/ring.h"

/* A definition takes three words or more. */
enum {
    MAX_IDS = RING_DICTIONARY_WORDS / 3 + 2
};

struct sink {
    void (*receive)(const sonde_event *, void *);
    void *user_data;
    uint32_t pid;
    uint32_t tid;
    uint32_t last_id;
    struct list_space lists;
    struct public_event event;
    char *names[MAX_IDS];
};

struct sink *sink_new(void (*receive)(const sonde_event *, void *), void *user_data)
{
    struct sink *sink = calloc(1, sizeof *sink);
    if (sink) {
        sink->receive = receive;
        sink->user_data = user_data;
        sink->pid = (uint32_t)getpid();
    }
    return sink;
}

void sink_free(struct sink *sink)
{
    for (uint32_t id = 0; sink && id <= sink->last_id; id++)
        free(sink->names[id]);
    free(sink);
}

static void keep_name(struct sink *sink, uint32_t id, struct text name)
{
    if (id < MAX_IDS && !sink->names[id]) {
        sink->names[id] = strndup(name.bytes, name.size);
        sink->last_id = MAX(sink->last_id, id);
    }
}

static void pass_on(struct sink *sink, uint32_t tag, const union event_fields *fields,
                    uint64_t ticks, uint64_t tick_length)
{
    const struct event_schema *schema = &event_schemas[tag_kind(tag)];
    uint32_t id = tag_id(tag);
    const char *name = schema->subject != SUBJECT_NOTHING && id < MAX_IDS ? sink->names[id] : NULL;
    public_event_begin(&sink->event,
                       (sonde_event){schema->name, name ? name : "",
                                     ticks_to_ns(ticks, tick_length), sink->pid, sink->tid});
    public_event_add_fields(&sink->event, tag_kind(tag), fields, tick_length);
    sink->receive(&sink->event.event, sink->user_data);
}

void sink_take_block(struct sink *sink, const void *block)
{
    struct block_header header;
    memcpy(&header, block, sizeof header);
    const uint8_t *tags = (const uint8_t *)block + sizeof header;
    struct cursor times = cursor_over(tags + header.size[COLUMN_TAGS], header.size[COLUMN_TIMES]);
    struct cursor payloads = cursor_over(times.end, header.size[COLUMN_PAYLOADS]);

    uint64_t ticks = 0;
    for (uint32_t at = 0, tag = 0; at < header.size[COLUMN_TAGS]; at += sizeof tag) {
        memcpy(&tag, tags + at, sizeof tag);
        ticks += cursor_varint(&times);
        struct text payload = tag & TAG_HAS_PAYLOAD ? cursor_text(&payloads) : text_of("");
        enum event_kind kind = tag_kind(tag);
        union event_fields fields;
        if (!event_schemas[kind].name || !payload_decode(kind, payload, &fields, &sink->lists))
            continue;
        if (kind == EVENT_NAME || kind == EVENT_NODE)
            keep_name(sink, tag_id(tag), kind == EVENT_NAME ? fields.name.text : fields.node.name);
        if (kind == EVENT_THREAD) {
            ticks = fields.thread.ticks;
            sink->tid = (uint32_t)fields.thread.tid;
        } else if (kind != EVENT_NAME) {
            pass_on(sink, tag, &fields, ticks, header.tick_length);
        }
    }
}
