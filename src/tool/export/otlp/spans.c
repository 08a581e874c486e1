/* A request as spans. The numbers of the fields are those of opentelemetry/proto. */
#include <sonde/base.h>

#include "core/hash.h"
#include "tool/base/json.h"
#include "tool/export/otlp/messages.h"

/* clang-format off */
enum { EXPORT_RESOURCES = 1, OF_RESOURCE = 1, OF_SCOPES = 2, RESOURCE_ATTRIBUTE = 1 };
enum { SCOPED_SCOPE = 1, SCOPED_SPAN = 2, SCOPED_SCHEMA = 3, SCOPE_NAME = 1, SCOPE_VERSION = 2 };
enum { PAIR_KEY = 1, PAIR_VALUE = 2, ANY_STRING = 1, ANY_INT = 3, ANY_DOUBLE = 4 };
enum { OTEL_TRACE_ID = 1, OTEL_SPAN_ID = 2, OTEL_PARENT = 4, OTEL_NAME = 5, OTEL_KIND = 6,
       OTEL_START = 7, OTEL_END = 8, OTEL_ATTRIBUTE = 9, OTEL_EVENT = 11, OTEL_STATUS = 15 };
enum { KIND_INTERNAL = 1, KIND_SERVER = 2, STATUS_MESSAGE = 2, STATUS_CODE = 3, CODE_ERROR = 2 };
enum { NOTE_TIME = 1, NOTE_NAME = 2, NOTE_ATTRIBUTE = 3 };
/* clang-format on */

static const char SCHEMA_URL[] = "https://opentelemetry.io/schemas/1.41.0";
static const char OPERATION[] = "text_completion";

static void put_attribute(proto *out, unsigned field, const char *key, struct value value)
{
    if (value.type == VALUE_NULL)
        return;
    size_t pair = proto_open(out, field);
    proto_text(out, PAIR_KEY, text_of(key));
    size_t any = proto_open(out, PAIR_VALUE);
    if (value.type == VALUE_TEXT)
        proto_text(out, ANY_STRING, value.text);
    else if (value.type == VALUE_REAL)
        proto_double(out, ANY_DOUBLE, value.real);
    else
        proto_varint(out, ANY_INT, value.u);
    proto_close(out, any);
    proto_close(out, pair);
}

void put_subject(proto *out, unsigned field, const struct model_event *model)
{
    put_attribute(out, field, "gen_ai.operation.name", string_value(OPERATION));
    put_attribute(out, field, "gen_ai.provider.name", label_value(model->runtime));
    put_attribute(out, field, "gen_ai.request.model", label_value(model->name));
    put_attribute(out, field, "gen_ai.response.model", label_value(model->name));
    put_attribute(out, field, "sonde.quantization", label_value(model->quantization));
}

/* The last of a key counts. */
static void put_resource(proto *out, const struct otel_run *run)
{
    struct text command = run->trace->recording.command;
    char *program =
        format("%.*s", (int)strcspn(command.size ? command.bytes : "", " "), command.bytes);
    otel_pairs pairs = {0};
    *vector_push(&pairs) =
        (struct otel_pair){"service.name", *program ? basename(program) : "unknown_service"};
    *vector_push(&pairs) = (struct otel_pair){"host.name", run->trace->recording.host.bytes};
    vector_each (pair, &run->settings->resource)
        *vector_push(&pairs) = *pair;
    vector_each (pair, &pairs) {
        bool is_last = true;
        for (const struct otel_pair *later = pair + 1; later < pairs.items + pairs.count; later++)
            is_last &= strcmp(later->key, pair->key) != 0;
        if (is_last)
            put_attribute(out, RESOURCE_ATTRIBUTE, pair->key, label_value(text_of(pair->value)));
    }
    release(pairs.items);
    release(program);
}

void wrap_batch(proto *out, const struct otel_run *run, struct text batch)
{
    size_t resources = proto_open(out, EXPORT_RESOURCES);
    size_t resource = proto_open(out, OF_RESOURCE);
    put_resource(out, run);
    proto_close(out, resource);
    size_t scopes = proto_open(out, OF_SCOPES);
    size_t scope = proto_open(out, SCOPED_SCOPE);
    proto_text(out, SCOPE_NAME, text_of("sonde"));
    proto_text(out, SCOPE_VERSION, text_of(SONDE_VERSION));
    proto_close(out, scope);
    append(out, batch);
    proto_text(out, SCOPED_SCHEMA, text_of(SCHEMA_URL));
    proto_close(out, scopes);
    proto_close(out, resources);
}

struct making {
    proto *out;
    const struct otel_run *run;
    const struct served *served;
    const struct request *request;
    uint64_t ids[6]; /* two for the trace, and one for each span */
};

/* The same request always gets the same, so sending a trace again adds nothing new. */
static void make_ids(struct making *making)
{
    const struct recording_event *recording = &making->run->trace->recording;
    for (size_t i = 0; i < COUNT_OF(making->ids); i++) {
        uint64_t key[] = {hash_bytes(recording->host.bytes, recording->host.size),
                          recording->unix_ns, making->request->number, making->request->start, i};
        making->ids[i] = hash_bytes(key, sizeof key);
    }
}

static size_t open_span(const struct making *making, size_t index, const char *name, uint64_t start,
                        uint64_t end)
{
    proto *out = making->out;
    uint64_t origin = making->run->trace->recording.unix_ns;
    size_t span = proto_open(out, SCOPED_SPAN);
    proto_bytes(out, OTEL_TRACE_ID, (struct text){(const char *)making->ids, 16});
    proto_bytes(out, OTEL_SPAN_ID, (struct text){(const char *)&making->ids[2 + index], 8});
    if (index > 0)
        proto_bytes(out, OTEL_PARENT, (struct text){(const char *)&making->ids[2], 8});
    proto_text(out, OTEL_NAME, text_of(name));
    proto_varint(out, OTEL_KIND, index > 0 ? KIND_INTERNAL : KIND_SERVER);
    proto_fixed64(out, OTEL_START, origin + start);
    proto_fixed64(out, OTEL_END, origin + end);
    return span;
}

/* The text is cut, not the JSON around it. */
static void put_message(const struct making *making, const char *key, const char *opening,
                        struct text text)
{
    char *json = NULL;
    size_t size = 0;
    bool is_wanted = text.size > 0 && making->run->settings->captures_text;
    FILE *stream = is_wanted ? open_memstream(&json, &size) : NULL;
    if (!stream)
        return;
    fprintf(stream, "[{%s,\"parts\":[{\"type\":\"text\",\"content\":", opening);
    json_write_text(stream, text_prefix(text, making->run->settings->longest_value));
    fputs("}]}]", stream);
    bool is_whole = fclose(stream) == 0;
    put_attribute(making->out, OTEL_ATTRIBUTE, key,
                  value_if(is_whole, text_value((struct text){json, size})));
    free(json);
}

static void put_finding(const struct making *making, uint64_t time, struct text code,
                        enum severity severity, struct text message)
{
    proto *out = making->out;
    size_t event = proto_open(out, OTEL_EVENT);
    proto_fixed64(out, NOTE_TIME, making->run->trace->recording.unix_ns + time);
    proto_text(out, NOTE_NAME, text_of("sonde.finding"));
    put_attribute(out, NOTE_ATTRIBUTE, "sonde.finding.code", text_value(code));
    put_attribute(out, NOTE_ATTRIBUTE, "sonde.finding.severity",
                  string_value(severity_name(severity)));
    put_attribute(out, NOTE_ATTRIBUTE, "sonde.finding.message", label_value(message));
    proto_close(out, event);
}

/* A finding that sums up requests goes to the one that it names. */
static bool concerns(const struct finding *finding, const struct request *request)
{
    vector_each (fact, &finding->evidence) {
        if (strcmp(fact->key, "request") == 0 && fact->value.type != VALUE_NULL)
            return fact->value.u == request->number;
    }
    return true;
}

/* A fault's own message never holds content, but a finding's may quote a token. */
static void put_findings(const struct making *making)
{
    const struct fault_event *error = NULL;
    vector_each (kept, &making->request->faults) {
        const struct fault_event *fault = &kept->fault;
        put_finding(making, kept->time, fault->code,
                    fault->is_warning ? SEVERITY_WARNING : SEVERITY_ERROR, fault->message);
        error = error || fault->is_warning ? error : fault;
    }
    const struct result *analysis =
        making->run->analysis ? making->run->analysis : &(struct result){0};
    vector_each (finding, &analysis->findings) {
        bool is_a_fault = false;
        vector_each (total, &making->run->trace->faults)
            is_a_fault |= text_equal(total->first.code, text_of(finding->code));
        if (finding->severity == SEVERITY_WARNING && !is_a_fault &&
            concerns(finding, making->request))
            put_finding(making, making->request->end, text_of(finding->code), finding->severity,
                        text_of(making->run->settings->captures_text ? finding->message : ""));
    }
    if (error || making->request->ending == ENDING_ERROR) {
        put_attribute(making->out, OTEL_ATTRIBUTE, "error.type",
                      error ? text_value(error->code) : string_value("_OTHER"));
        size_t status = proto_open(making->out, OTEL_STATUS);
        proto_text(making->out, STATUS_MESSAGE, error ? error->message : text_of(""));
        proto_varint(making->out, STATUS_CODE, CODE_ERROR);
        proto_close(making->out, status);
    }
}

/* As in tables.requests. */
static void put_account(proto *out, const struct request *request, const struct time_split *split)
{
    const struct request_account *account = &request->account;
    bool has_arrival = account->arrival >= 0;
    const struct fact attributes[] = {
        {"sonde.queue_ns", value_if(has_arrival, uint_value(split->queue))},
        {"sonde.load_ns", value_if(has_arrival, uint_value(split->load))},
        {"sonde.encoder_ns", uint_value(split->encoder)},
        {"sonde.prefill_ns", uint_value(split->prefill)},
        {"sonde.decode_ns", uint_value(split->decode)},
        {"sonde.sampling_ns", uint_value(split->sampling)},
        {"sonde.stalled_ns", uint_value(split->stalled)},
        {"sonde.drafted_tokens", uint_value(account->drafts.drafted)},
        {"sonde.accepted_tokens", uint_value(account->drafts.accepted)},
    };
    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        put_attribute(out, OTEL_ATTRIBUTE, attributes[i].key, attributes[i].value);
}

static void put_request(const struct making *making)
{
    const struct request *request = making->request;
    const struct model_event *model = making->served->model;
    proto *out = making->out;
    char *name =
        model->name.size ? format("%s %s", OPERATION, model->name.bytes) : format("%s", OPERATION);
    struct time_split split = request_split(request);
    size_t span = open_span(making, 0, name, request_began(request), request->end);
    release(name);
    put_subject(out, OTEL_ATTRIBUTE, model);
    const struct fact attributes[] = {
        {"gen_ai.usage.input_tokens",
         value_if(request->has_prompt,
                  uint_value(request->cached_tokens + request->prompt_tokens))},
        {"gen_ai.usage.cache_read.input_tokens",
         value_if(request->has_prompt, uint_value(request->cached_tokens))},
        {"gen_ai.usage.output_tokens",
         value_if(request->generated_tokens, uint_value(request->generated_tokens))},
        {"gen_ai.response.time_to_first_chunk",
         value_if(split.first_token >= 0, real_value((double)split.first_token / 1e9))},
        {"process.pid", value_if(request->process.pid, uint_value(request->process.pid))},
        {"sonde.request", uint_value(request->number)},
        {"sonde.rank", count_value(request->process.rank)},
        {"sonde.ending", value_if(request->ending, string_value(ending_name(request->ending)))},
    };
    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        put_attribute(out, OTEL_ATTRIBUTE, attributes[i].key, attributes[i].value);
    put_account(out, request, &split);
    put_message(making, "gen_ai.input.messages", "\"role\":\"user\"", built(&request->prompt_text));
    put_message(making, "gen_ai.output.messages",
                "\"role\":\"assistant\",\"finish_reason\":\"unknown\"", making->served->output);
    put_findings(making);
    proto_close(out, span);
}

static size_t put_child(const struct making *making, size_t index, const char *name, uint64_t start,
                        uint64_t end, uint64_t tokens)
{
    if (tokens == 0)
        return 0;
    size_t span = open_span(making, index, name, start, end);
    put_attribute(making->out, OTEL_ATTRIBUTE, "sonde.tokens", uint_value(tokens));
    proto_close(making->out, span);
    return 1;
}

size_t add_spans(proto *batch, const struct otel_run *run, const struct served *served)
{
    const struct request *request = served->request;
    struct making making = {batch, run, served, request};
    make_ids(&making);
    if ((double)(making.ids[0] >> 11) >= run->settings->sampled_share * 0x1p53)
        return 0;
    put_request(&making);
    uint64_t turn =
        request->has_prompt ? MAX(request->first_token, request->prefill_end) : request->start;
    bool has_waited = request_began(request) < request->start;
    if (has_waited)
        proto_close(batch, open_span(&making, 3, "queue", request_began(request), request->start));
    return 1U + has_waited +
           put_child(&making, 1, "prefill", request->start, turn, request->prompt_tokens) +
           put_child(&making, 2, "decode", turn, request->end, request->decoded_tokens);
}
