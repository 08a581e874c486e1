/* Adds to each request the text that was generated for it. */
#include "tool/export/otlp/served.h"

enum {
    LONGEST_TEXT = 1 << 20
};

struct output_text {
    uint64_t request;
    string_builder text;
};

struct serving {
    const struct trace *trace;
    struct served_sink sink;
    VECTOR(struct output_text) outputs; /* of the requests that go on */
};

static struct output_text *output_of(struct serving *serving, uint64_t request)
{
    vector_each (output, &serving->outputs) {
        if (output->request == request)
            return output;
    }
    struct output_text *output = vector_push(&serving->outputs);
    output->request = request;
    return output;
}

static void on_token(void *state, const struct token *token)
{
    string_builder *text = &output_of(state, token->request)->text;
    append(text, text_prefix(token->text, LONGEST_TEXT - text->count));
}

static void on_request(void *state, const struct request *request)
{
    struct serving *serving = state;
    struct output_text *output = output_of(serving, request->number);
    struct served served = {request, &trace_model(serving->trace, request->place.model)->about,
                            built(&output->text)};
    if (window_touches_request(serving->sink.window, request))
        serving->sink.take(serving->sink.state, &served);
    release(output->text.items);
    *output = serving->outputs.items[--serving->outputs.count];
}

void serving_begin(struct trace *trace, struct served_sink sink)
{
    struct serving *serving = NEW(struct serving);
    *serving = (struct serving){trace, sink};
    trace_observe(trace, (struct observer){serving, .on_token = sink.wants_text ? on_token : NULL,
                                           .on_request = on_request});
}
