/* The facts and lines that head every report. docs/commands.md defines each. */
#include <inttypes.h>

#include "tool/analysis/overview.h"
#include "tool/base/units.h"
#include "tool/dialect/backends.h"

static struct value percentile_value(struct distribution *distribution, unsigned percent)
{
    return distribution->count ? uint_value(distribution_percentile(distribution, percent))
                               : NO_VALUE;
}

static struct value positive_value(uint64_t value)
{
    return value_if(value > 0, uint_value(value));
}

static struct value coverage(uint64_t node_ns, uint64_t whole_ns)
{
    return value_if(node_ns > 0, ratio_value((double)node_ns, (double)whole_ns));
}

static struct text backends_of(struct overview *overview)
{
    struct map backends = {0};
    for (uint32_t name = 0; name < overview->is_backend.count; name++) {
        if (overview->is_backend.items[name])
            map_number(&backends, trace_name(overview->trace, name));
    }
    /* Without splits, as in an engine of one's own or under the eval callback, nodes may say. */
    vector_each (node, &overview->trace->nodes) {
        if (node->backend.size > 0)
            map_number(&backends, node->backend);
    }
    string_builder names = {0};
    vector_each (name, &backends.keys) {
        append_format(&names, "%s%s", names.count ? " + " : "", name->bytes);
        overview->has_device |= backend_is_device(*name);
    }
    return built(&names);
}

static void add_recording_facts(struct overview *overview, struct result *result)
{
    const struct trace *trace = overview->trace;
    struct model_event model = trace_main_model(trace)->about;
    struct library_event library =
        trace->libraries.count ? trace->libraries.items[0] : (struct library_event){0};
    result_fact(result, "events", uint_value(trace->events));
    result_fact(result, "dropped", uint_value(trace->dropped));
    result_fact(result, "overwritten", uint_value(trace->overwritten));
    result_fact(result, "complete", bool_value(trace->file.has_end && !trace_is_damaged(trace)));
    result_fact(result, "running", bool_value(trace->file.is_running));
    result_fact(result, "error_count", uint_value(trace_faults(trace, false)));
    result_fact(result, "warning_count", uint_value(trace_faults(trace, true)));
    result_fact(result, "file_bytes", uint_value(trace->file.size));
    result_fact(result, "duration_ns", uint_value(trace->duration));
    result_fact(result, "processes", uint_value(trace->processes));
    result_fact(result, "command", label_value(trace->recording.command));
    result_fact(result, "exit_status", count_value(trace->exit.status));
    result_fact(result, "signal", count_value(trace->exit.signal));
    result_fact(result, "host", label_value(trace->recording.host));
    result_fact(result, "started_unix_ns", positive_value(trace->recording.unix_ns));
    result_fact(result, "cpu", label_value(trace->recording.cpu));
    result_fact(result, "model", label_value(model.name));
    result_fact(result, "quantization", label_value(model.quantization));
    result_fact(result, "runtime", label_value(model.runtime.size ? model.runtime : library.name));
    result_fact(result, "library_version", label_value(library.version));
    result_fact(result, "library_features", label_value(library.features));
    result_fact(result, "backends", label_value(backends_of(overview)));
    result_fact(result, "threads", positive_value(trace->workers));
}

static bool has_batches(const struct overview *overview)
{
    return overview_in_all(overview, PHASE_PREFILL).batches +
               overview_in_all(overview, PHASE_DECODE).batches >
           0;
}

static void add_start_facts(const struct overview *overview, struct result *result)
{
    /* A model that nothing was asked of is all that there is, and so no dry run. */
    uint64_t load_ns = overview->load_ns + overview->reduced_load_ns;
    uint64_t dry_run =
        has_batches(overview) || overview->warmup_ns
            ? MIN(overview->trace->dry_run_ns + overview->reduced_dry_run_ns, load_ns)
            : 0;
    result_fact(result, "load_ns",
                positive_value(load_ns ? load_ns - dry_run : overview->logged_load_ns));
    result_fact(result, "dry_run_ns", positive_value(dry_run));
    result_fact(result, "warmup_ns", positive_value(overview->warmup_ns));
}

/* Of a draft, only the tokens that were accepted count. */
static uint64_t decoded_tokens(const struct overview *overview)
{
    uint64_t computed = overview_in_all(overview, PHASE_DECODE).tokens;
    return overview->generated_tokens ? computed - overview->checked_tokens + overview->kept_tokens
                                      : computed;
}

/* What the clients felt. */
static void add_request_facts(struct overview *overview, struct result *result)
{
    struct distribution *per_token = &overview->per_token;
    result_fact(result, "failed_requests",
                value_if(overview->requests, uint_value(overview->failed)));
    result_fact(result, "ttft_p90_ns", percentile_value(&overview->first_token, 90));
    result_fact(result, "ttft_p99_ns", percentile_value(&overview->first_token, 99));
    result_fact(result, "ttft_max_ns", percentile_value(&overview->first_token, 100));
    result_fact(result, "queue_p50_ns", percentile_value(&overview->queue, 50));
    result_fact(result, "queue_max_ns", percentile_value(&overview->queue, 100));
    result_fact(result, "request_tokens_per_s",
                ratio_value(1e9, value_number(percentile_value(per_token, 50))));
    result_fact(result, "slowest_tokens_per_s", ratio_value(1e9, (double)per_token->max));
}

void overview_speed_facts(struct overview *overview, struct result *result)
{
    const struct phase_totals in_all[] = {overview_in_all(overview, PHASE_PREFILL),
                                          overview_in_all(overview, PHASE_DECODE)};
    const struct phase_totals *prefill = &in_all[0];
    const struct phase_totals *decode = &in_all[1];
    const struct phase_totals *other = &overview->phases[PHASE_OTHER];
    result_fact(result, "prompt_tokens",
                value_if(has_batches(overview), uint_value(overview->prompt_tokens)));
    result_fact(result, "generated_tokens", positive_value(overview->generated_tokens));
    result_fact(result, "decoded_tokens",
                value_if(has_batches(overview), uint_value(decoded_tokens(overview))));
    result_fact(result, "requests", positive_value(overview->requests));
    result_fact(result, "cancelled_requests",
                value_if(overview->requests, uint_value(overview->cancelled)));
    result_fact(result, "prefill_ns", positive_value(prefill->batch_ns));
    result_fact(result, "decode_ns", positive_value(decode->batch_ns));
    result_fact(result, "draft_ns", positive_value(overview->draft_ns));
    result_fact(result, "sample_ns",
                positive_value(prefill->stage_ns[STAGE_SAMPLE] + decode->stage_ns[STAGE_SAMPLE]));
    result_fact(result, "ttft_ns", percentile_value(&overview->first_token, 50));
    result_fact(result, "prompt_tokens_per_s",
                value_if(!overview_has_no_tokens(overview),
                         ratio_value((double)overview->prompt_tokens * 1e9,
                                     (double)(prefill->batch_ns + overview->encoder_ns))));
    result_fact(result, "tokens_per_s",
                ratio_value((double)decoded_tokens(overview) * 1e9,
                            (double)(decode->batch_ns + overview->draft_ns)));
    result_fact(result, "token_p50_ns", percentile_value(&overview->latency, 50));
    result_fact(result, "token_p90_ns", percentile_value(&overview->latency, 90));
    result_fact(result, "token_p99_ns", percentile_value(&overview->latency, 99));
    result_fact(result, "token_max_ns", positive_value(overview->latency.max));
    add_request_facts(overview, result);
    result_fact(result, "graph_builds",
                value_if(prefill->graph_ns + decode->graph_ns + other->graph_ns > 0,
                         uint_value(overview->builds)));
    result_fact(result, "graph_build_ns",
                positive_value(prefill->stage_ns[STAGE_BUILD] + decode->stage_ns[STAGE_BUILD]));
    result_fact(result, "op_coverage",
                has_batches(overview) ? coverage(prefill->node_ns + decode->node_ns,
                                                 phase_ns(prefill) + phase_ns(decode))
                                      : coverage(other->node_ns, other->graph_ns));
    result_fact(result, "prefill_op_coverage", coverage(prefill->node_ns, phase_timed_ns(prefill)));
    result_fact(result, "decode_op_coverage", coverage(decode->node_ns, phase_timed_ns(decode)));
}

static const char *text_fact(const struct result *result, const char *key)
{
    struct value value = result_get(result, key);
    return value.type == VALUE_TEXT ? value.text.bytes : NULL;
}

static double number_fact(const struct result *result, const char *key)
{
    return value_number(result_get(result, key));
}

static void add_subject_headline(const struct trace *trace, size_t model_count,
                                 struct result *result)
{
    const char *model = text_fact(result, "model");
    const char *quantization = text_fact(result, "quantization");
    const char *backends = text_fact(result, "backends");
    if (model && quantization)
        model = format("%s %s", model, quantization);
    if (model && model_count > 1)
        model = format("%s and %zu more", model, model_count - 1);
    if (backends && trace->workers)
        backends = format("%s, %s", backends, show_plural(trace->workers, "thread"));
    if (model || backends)
        result_headline(result, model, text_fact(result, "runtime"), backends);
    else
        result_headline(result, text_fact(result, "command"),
                        show_duration((double)trace->duration), show_plural(trace->events, "event"),
                        trace->processes > 1 ? show_plural(trace->processes, "process") : NULL);
}

static const char *worst_words(const char *figure, struct worst worst)
{
    return worst.ns ? format(", worst %s (request %" PRIu64 ")", figure, worst.request) : "";
}

/* An encoder's tokens are no prompt's, and an embedding is all of its request's answer. */
static const char *vector_words(struct overview *overview, enum model_role role)
{
    struct phase_totals prefill = overview_in_all(overview, PHASE_PREFILL);
    bool has_encoded = role == MODEL_ENCODER && prefill.batches > 0;
    if (!has_encoded && overview_has_no_tokens(overview) && overview->total.count > 1)
        return format("%s for each pass (median of %s), worst %s",
                      show_duration((double)distribution_percentile(&overview->total, 50)),
                      show_count(overview->total.count),
                      show_duration((double)overview->total.max));
    if (has_encoded || overview_has_no_tokens(overview))
        return format("%s in %s", show_duration((double)prefill.batch_ns),
                      show_plural(prefill.batches, "pass"));
    if (role != MODEL_EMBEDDING || overview->total.count < 2 || overview->generated_tokens > 0)
        return NULL;
    return format("%s each (median of %s), worst %s",
                  show_duration((double)distribution_percentile(&overview->total, 50)),
                  show_plural(overview->total.count, "input"),
                  show_duration((double)overview->total.max));
}

static const char *prefill_words(const struct overview *overview, const struct result *facts)
{
    const char *first_token = show_duration(number_fact(facts, "ttft_ns"));
    if (overview->first_token.count > 1)
        return format("first token %s (median of %s)%s", first_token,
                      show_plural(overview->first_token.count, "request"),
                      worst_words(show_duration((double)overview->first_token_worst.ns),
                                  overview->first_token_worst));
    /* An excerpt may end before the request does, which then tells nothing of its prompt. */
    if (overview->first_token.count == 1 && overview->first_prompt == 0)
        return format("first token %s", first_token);
    if (overview->first_token.count == 1)
        return format("first token %s (%s in prompt)", first_token,
                      show_count(overview->first_prompt));
    if (overview->prompt_tokens > 0)
        return format("prefill %s tokens/s (%s)",
                      show_real(number_fact(facts, "prompt_tokens_per_s")),
                      show_plural(overview->prompt_tokens, "token"));
    return NULL;
}

static const char *decode_words(const struct overview *overview, const struct result *facts)
{
    uint64_t decoded = overview_in_all(overview, PHASE_DECODE).tokens;
    /* With several requests, the model's own speed is not what any client got. */
    if (overview->requests > 1 && overview->per_token.count > 0)
        return format("%s tokens/s for each (%s in all)%s",
                      show_real(number_fact(facts, "request_tokens_per_s")),
                      show_plural(overview->generated_tokens, "token"),
                      overview->per_token.count > 1
                          ? worst_words(show_real(number_fact(facts, "slowest_tokens_per_s")),
                                        overview->per_token_worst)
                          : "");
    if (decoded == 0)
        return NULL;
    return format(
        "%s%s tokens/s (%s%s%s)", overview->first_token.count ? "" : "decode ",
        show_real(number_fact(facts, "tokens_per_s")),
        show_plural(overview->generated_tokens ? overview->generated_tokens : decoded, "token"),
        overview->latency.count ? ", p99 " : "",
        overview->latency.count ? show_duration(number_fact(facts, "token_p99_ns")) : "");
}

static void add_speed_headline(struct overview *overview, enum model_role role, const char *lead,
                               bool names_model, struct result *result)
{
    struct result facts = {0};
    overview_speed_facts(overview, &facts);
    const char *cancelled =
        overview->cancelled ? format("%s cancelled", show_plural(overview->cancelled, "request"))
                            : NULL;
    const char *failed =
        overview->failed ? format("%s failed", show_plural(overview->failed, "request")) : NULL;
    const char *prefill = prefill_words(overview, &facts);
    const char *decode = decode_words(overview, &facts);
    const char *vectors = vector_words(overview, role);
    if (vectors) {
        decode = role == MODEL_ENCODER ? NULL : prefill;
        prefill = vectors;
    }
    /* A line that wraps would not say whose its figures are. */
    bool is_long = names_model && overview->requests > 1 && prefill && decode;
    result_headline(result, lead, prefill, is_long ? NULL : decode, names_model ? NULL : cancelled,
                    names_model ? NULL : failed);
    if (is_long)
        result_headline(result, lead, decode);
    if (names_model && (cancelled || failed))
        result_headline(result, lead, cancelled, failed);
}

/* With one model that leads, the others only work for it, and its figures are the run's. With
 * several, counts and times add up, but there is no one speed. */
static void add_speed_of_run(struct overview *whole, const models *used, struct result *result)
{
    static const char *const speeds[] = {
        "ttft_ns",      "prompt_tokens_per_s", "tokens_per_s", "token_p50_ns",
        "token_p90_ns", "token_p99_ns",        "ttft_p90_ns",  "ttft_p99_ns",
        "queue_p50_ns", "request_tokens_per_s"};
    size_t leaders = trace_leaders(whole->trace);
    /* A draft or an encoder reads the same prompts again. */
    if (leaders > 1) {
        whole->prompt_tokens = 0;
        vector_each (model, used)
            whole->prompt_tokens +=
                (*model)->leads ? overview_of_model(whole, (*model)->id)->prompt_tokens : 0;
    }
    if (used->count <= 1 || leaders != 1) {
        overview_speed_facts(whole, result);
    } else {
        overview_speed_facts(overview_of_model(whole, trace_main_model(whole->trace)->id), result);
    }
    vector_each (fact, &result->facts) {
        for (size_t i = 0; used->count > 1 && leaders != 1 && i < COUNT_OF(speeds); i++)
            fact->value = value_if(strcmp(fact->key, speeds[i]) != 0, fact->value);
    }
}

void overview_models_table(struct overview *whole, struct result *result)
{
    enum {
        OWN_COLUMNS = 5
    };
    static const struct table_column columns[] = {{"model"},
                                                  {"number"},
                                                  {"role"},
                                                  {"quantization"},
                                                  {"path"},
                                                  {"requests"},
                                                  {"cancelled_requests"},
                                                  {"prompt_tokens"},
                                                  {"generated_tokens"},
                                                  {"decoded_tokens"},
                                                  {"prefill_ns"},
                                                  {"decode_ns"},
                                                  {"draft_ns"},
                                                  {"ttft_ns"},
                                                  {"prompt_tokens_per_s"},
                                                  {"tokens_per_s"},
                                                  {"token_p50_ns"},
                                                  {"token_p99_ns"},
                                                  {0}};
    struct table *table = result_table(result, "models", NULL, columns);
    models used = trace_models_used(whole->trace);
    vector_each (each, &used) {
        const struct model *model = *each;
        struct result facts = {0};
        overview_speed_facts(overview_of_model(whole, model->id), &facts);
        table_add(table, string_value(model->label), int_value(model->number),
                  string_value(role_name(role_of(model))), label_value(model->about.quantization),
                  label_value(model->about.path));
        for (size_t i = OWN_COLUMNS; i < table->width; i++)
            table_row(table, table_rows(table) - 1)[i] = result_get(&facts, columns[i].key);
    }
}

void overview_finish(struct overview *overview, struct result *result)
{
    const struct trace *trace = overview->trace;
    models used = trace_models_used(trace);
    add_recording_facts(overview, result);
    result_fact(result, "models", positive_value(used.count));
    add_start_facts(overview, result);
    add_speed_of_run(overview, &used, result);
    add_subject_headline(trace, used.count, result);

    double load_ns = number_fact(result, "load_ns");
    const char *load = load_ns > 0 ? format("load %s", show_duration(load_ns)) : NULL;
    if (used.count <= 1) {
        add_speed_headline(overview, role_of(trace_main_model(trace)), load, false, result);
        return;
    }
    result_headline(result, load);
    vector_each (model, &used) {
        enum model_role role = role_of(*model);
        const char *label = (*model)->label;
        if ((*model)->about.quantization.size)
            label = format("%s %s", label, (*model)->about.quantization.bytes);
        add_speed_headline(overview_of_model(overview, (*model)->id), role,
                           role == MODEL_MAIN ? label : format("%s (%s)", label, role_name(role)),
                           true, result);
    }
}
