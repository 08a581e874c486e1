/* Turns what the reader tells into public events. */
#include "tool/export/events.h"

#include "core/format/public_event.h"
#include "tool/model/shown_fields.h"

struct stream {
    const struct trace *trace;
    struct event_visitor visitor;
    bool has_ended;
    struct span ended; /* by the event that comes next */
    struct public_event out;
};

static struct text name_of(const struct trace *trace, bool is_node, uint32_t subject)
{
    return is_node ? trace->nodes.items[subject].name : trace_name(trace, subject);
}

static void begin(struct stream *stream, const struct track *track, const char *type,
                  const char *name)
{
    public_event_begin(&stream->out,
                       (sonde_event){type, name, track->now, (uint32_t)track->process->id.pid,
                                     track->thread ? (uint32_t)track->tid : 0});
}

static void add_number(struct stream *stream, const char *name, uint64_t value)
{
    public_event_add(&stream->out, (sonde_field){name, SONDE_FIELD_UINT, .value.u = value});
}

static void on_span(void *state, const struct track *track, const struct span *span)
{
    struct stream *stream = state;
    stream->ended = *span;
    stream->has_ended = span->finished;
    if (span->finished || stream->visitor.skips_spans ||
        !window_touches(stream->visitor.window, span->place, span->start, span->duration))
        return;
    begin(stream, track, "unfinished",
          name_of(stream->trace, span->kind == SPAN_NODE, span->subject).bytes);
    add_number(stream, "start_ns", span->start);
    stream->visitor.visit(&stream->out.event, stream->visitor.context);
}

static void add_whereabouts(struct stream *stream, const struct track *track)
{
    struct place place = track_place(track);
    uint32_t span = track_span_name(track);
    public_event_add(&stream->out,
                     (sonde_field){"token", place.token < 0 ? SONDE_FIELD_NULL : SONDE_FIELD_INT,
                                   .value.i = place.token});
    public_event_add_text(&stream->out, "phase", text_of(phase_name(place.phase)));
    if (span)
        public_event_add_text(&stream->out, "span", trace_name(stream->trace, span));
    else
        public_event_add(&stream->out, (sonde_field){"span", SONDE_FIELD_NULL});
}

static bool is_wanted(const struct stream *stream, const struct track *track,
                      const struct event *event)
{
    enum event_role role = event_schemas[event->kind].role;
    if (event->kind == EVENT_NAME)
        return false; /* names are written out where they are used */
    if (stream->visitor.skips_spans && role & ROLE_FOLLOWS)
        return false;
    if (!event_is_counted(event->kind))
        return true;
    struct place place =
        role == ROLE_CLOSES && stream->has_ended ? stream->ended.place : event->place;
    return window_touches(stream->visitor.window, place, track->now, 0);
}

static void on_event(void *state, const struct track *track, const struct event *event)
{
    struct stream *stream = state;
    const struct event_schema *schema = &event_schemas[event->kind];
    if (!is_wanted(stream, track, event)) {
        stream->has_ended = false;
        return;
    }
    bool is_node = schema->subject == SUBJECT_NODE;
    bool has_name = schema->subject != SUBJECT_NOTHING && schema->role != ROLE_DEFINES;
    begin(stream, track, schema->name,
          has_name ? name_of(stream->trace, is_node, event->subject).bytes : "");
    if (is_node)
        add_number(stream, "node", event->subject);
    if (event->kind == EVENT_ENQUEUE)
        add_whereabouts(stream, track);
    if (stream->has_ended && event->kind != EVENT_RANGE) {
        const struct span *ended = &stream->ended;
        public_event_add_text(&stream->out, "ends",
                              name_of(stream->trace, ended->kind == SPAN_NODE, ended->subject));
        add_number(stream, "duration_ns", span_elapsed(ended));
    }
    stream->has_ended = false;
    add_shown_fields(&stream->out, stream->trace, track, event);
    stream->visitor.visit(&stream->out.event, stream->visitor.context);
}

void events_observe(struct trace *trace, struct event_visitor visitor)
{
    struct stream *stream = NEW(struct stream);
    stream->trace = trace;
    stream->visitor = visitor;
    trace_observe(trace, (struct observer){stream, .on_event = on_event, .on_span = on_span,
                                           .on_node = on_span});
}
