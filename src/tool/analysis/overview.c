/* The facts that head every report. docs/commands.md defines each. */
#include "tool/analysis/overview.h"

#include "tool/base/units.h"

static void on_stage(void *state, const struct track *track, const struct span *span)
{
    struct overview *overview = state;
    if (span->kind == SPAN_BATCH) {
        uint64_t *node_ns = vector_at(&overview->open_node_ns, track->serial);
        overview->phases[phase_of_work(span)].node_ns += *node_ns;
        *node_ns = 0;
    }
    if (!span->finished)
        return;
    if (span->stage == STAGE_LOAD && !track_is_in_stage(track, STAGE_LOAD))
        overview->load_ns += span->duration;
    if (span->place.phase == PHASE_WARMUP &&
        (span->kind == SPAN_BATCH || span->stage == STAGE_WAIT))
        overview->warmup_ns += span->duration;
    if (!query_covers(overview->query, span->place))
        return;
    struct phase_totals *totals = &overview->phases[span->place.phase];
    if (span->kind == SPAN_SPLIT)
        *vector_at(&overview->is_backend, span->subject) = true;
    if (span->stage != STAGE_NONE)
        totals->stage_ns[span->stage] += span_running(span);
    if (span->stage == STAGE_WAIT) {
        totals->batch_ns += span->duration;
        totals->off_cpu_ns += span->off_cpu;
    }
    if (span->stage == STAGE_GRAPH ||
        (span->kind == SPAN_SPLIT && !track_is_in_stage(track, STAGE_GRAPH)))
        totals->graph_ns += span_running(span);
    overview->builds += span->stage == STAGE_BUILD;
}

static void on_node(void *state, const struct track *track, const struct span *span)
{
    struct overview *overview = state;
    if (!span->finished || !query_covers(overview->query, span->place))
        return;
    if (track_is_in_batch(track))
        *vector_at(&overview->open_node_ns, track->serial) += span->duration;
    else
        overview->phases[span->place.phase].node_ns += span->duration;
}

static void on_execution(void *state, const struct execution *execution)
{
    struct overview *overview = state;
    const struct launch *launch = &execution->launch;
    if (launch->is_queued && execution->duration > 0 &&
        query_covers(overview->query, launch->place))
        overview->phases[launch->place.phase].node_ns += (uint64_t)execution->duration;
}

static void on_batch(void *state, const struct track *track, const struct span *span)
{
    struct overview *overview = state;
    if (!query_covers(overview->query, span->place))
        return;
    struct phase_totals *totals = &overview->phases[span->place.phase];
    totals->batches++;
    totals->off_cpu_ns += span->off_cpu;
    totals->batch_ns += span->duration;
    vector_each (part, &track->parts) {
        totals->tokens += part->count;
        overview->prompt_tokens += part->phase == PHASE_PREFILL ? part->count : 0;
    }
}

static void on_token(void *state, const struct token *token)
{
    struct overview *overview = state;
    if (!query_covers(overview->query, token->place))
        return;
    overview->generated_tokens += token->is_sampled;
    if (token->latency >= 0)
        distribution_add(token->is_first ? &overview->first_token : &overview->latency,
                         (uint64_t)token->latency);
}

struct overview *overview_begin(struct trace *trace, const struct query *query)
{
    struct overview *overview = NEW(struct overview);
    overview->trace = trace;
    overview->query = query;
    trace_observe(trace, (struct observer){overview, .on_stage = on_stage, .on_node = on_node,
                                           .on_batch = on_batch, .on_token = on_token,
                                           .on_execution = on_execution});
    return overview;
}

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
    struct model_event model =
        trace->models.count ? trace->models.items[0] : (struct model_event){0};
    struct library_event library =
        trace->libraries.count ? trace->libraries.items[0] : (struct library_event){0};
    result_fact(result, "events", uint_value(trace->events));
    result_fact(result, "dropped", uint_value(trace->dropped));
    result_fact(result, "overwritten", uint_value(trace->overwritten));
    result_fact(result, "complete", bool_value(trace->file.has_end && !trace_is_damaged(trace)));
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

static void add_speed_facts(struct overview *overview, struct result *result)
{
    const struct phase_totals *prefill = &overview->phases[PHASE_PREFILL];
    const struct phase_totals *decode = &overview->phases[PHASE_DECODE];
    const struct phase_totals *other = &overview->phases[PHASE_OTHER];
    bool has_batches = prefill->batches + decode->batches > 0;
    /* A model that nothing was asked of is all that there is, and so no dry run. */
    uint64_t dry_run = has_batches || overview->warmup_ns
                           ? MIN(overview->trace->dry_run_ns, overview->load_ns)
                           : 0;
    result_fact(result, "load_ns", positive_value(overview->load_ns - dry_run));
    result_fact(result, "dry_run_ns", positive_value(dry_run));
    result_fact(result, "warmup_ns", positive_value(overview->warmup_ns));
    result_fact(result, "prompt_tokens",
                value_if(has_batches, uint_value(overview->prompt_tokens)));
    result_fact(result, "generated_tokens", positive_value(overview->generated_tokens));
    result_fact(result, "decoded_tokens", value_if(has_batches, uint_value(decode->tokens)));
    result_fact(result, "requests", positive_value(overview->first_token.count));
    result_fact(result, "prefill_ns", positive_value(prefill->batch_ns));
    result_fact(result, "decode_ns", positive_value(decode->batch_ns));
    result_fact(result, "sample_ns",
                positive_value(prefill->stage_ns[STAGE_SAMPLE] + decode->stage_ns[STAGE_SAMPLE]));
    result_fact(result, "ttft_ns", percentile_value(&overview->first_token, 50));
    result_fact(result, "prompt_tokens_per_s",
                ratio_value((double)overview->prompt_tokens * 1e9, (double)prefill->batch_ns));
    result_fact(result, "tokens_per_s",
                ratio_value((double)decode->tokens * 1e9, (double)decode->batch_ns));
    result_fact(result, "token_p50_ns", percentile_value(&overview->latency, 50));
    result_fact(result, "token_p90_ns", percentile_value(&overview->latency, 90));
    result_fact(result, "token_p99_ns", percentile_value(&overview->latency, 99));
    result_fact(result, "token_max_ns", positive_value(overview->latency.max));
    result_fact(result, "graph_builds",
                value_if(prefill->graph_ns + decode->graph_ns + other->graph_ns > 0,
                         uint_value(overview->builds)));
    result_fact(result, "graph_build_ns",
                positive_value(prefill->stage_ns[STAGE_BUILD] + decode->stage_ns[STAGE_BUILD]));
    result_fact(result, "op_coverage",
                has_batches ? coverage(prefill->node_ns + decode->node_ns,
                                       phase_ns(prefill) + phase_ns(decode))
                            : coverage(other->node_ns, other->graph_ns));
    result_fact(result, "prefill_op_coverage",
                coverage(prefill->node_ns, prefill->batch_ns - prefill->off_cpu_ns));
    result_fact(result, "decode_op_coverage",
                coverage(decode->node_ns, decode->batch_ns - decode->off_cpu_ns));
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

static void add_subject_headline(const struct trace *trace, struct result *result)
{
    const char *model = text_fact(result, "model");
    const char *quantization = text_fact(result, "quantization");
    const char *backends = text_fact(result, "backends");
    if (model && quantization)
        model = format("%s %s", model, quantization);
    if (model && trace->models.count > 1)
        model = format("%s and %zu more", model, trace->models.count - 1);
    if (backends && trace->workers)
        backends = format("%s, %s", backends, show_plural(trace->workers, "thread"));
    if (model || backends)
        result_headline(result, model, text_fact(result, "runtime"), backends);
    else
        result_headline(result, text_fact(result, "command"),
                        show_duration((double)trace->duration), show_plural(trace->events, "event"),
                        trace->processes > 1 ? show_plural(trace->processes, "process") : NULL);
}

static void add_speed_headline(const struct overview *overview, struct result *result)
{
    const char *load = NULL;
    const char *prefill = NULL;
    const char *decode = NULL;
    if (number_fact(result, "load_ns") > 0)
        load = format("load %s", show_duration(number_fact(result, "load_ns")));
    if (overview->first_token.count > 1)
        prefill =
            format("first token %s (median of %s)", show_duration(number_fact(result, "ttft_ns")),
                   show_plural(overview->first_token.count, "request"));
    else if (overview->first_token.count == 1)
        prefill =
            format("first token %s (%s in prompt)", show_duration(number_fact(result, "ttft_ns")),
                   show_count(overview->prompt_tokens));
    else if (overview->prompt_tokens > 0)
        prefill = format("prefill %s tokens/s (%s)",
                         show_real(number_fact(result, "prompt_tokens_per_s")),
                         show_plural(overview->prompt_tokens, "token"));
    uint64_t decoded = overview->phases[PHASE_DECODE].tokens;
    if (decoded > 0)
        decode = format(
            "%s tokens/s (%s%s%s)", show_real(number_fact(result, "tokens_per_s")),
            show_plural(overview->generated_tokens ? overview->generated_tokens : decoded, "token"),
            overview->latency.count ? ", p99 " : "",
            overview->latency.count ? show_duration(number_fact(result, "token_p99_ns")) : "");
    result_headline(result, load, prefill, decode);
}

void overview_finish(struct overview *overview, struct result *result)
{
    add_recording_facts(overview, result);
    add_speed_facts(overview, result);
    add_subject_headline(overview->trace, result);
    add_speed_headline(overview, result);
}
