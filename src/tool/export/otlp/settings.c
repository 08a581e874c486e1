/* Reads the variables of OpenTelemetry's SDK and exporter specifications. */
#include "tool/export/otlp/settings.h"

#include <ctype.h>

#include "core/quantity.h"

/* Both signals read the common variables, and each fault is told once. */
typedef VECTOR(const char *) faults;

static void ignore(faults *found, const char *name, const char *takes)
{
    const char *message = format("ignoring %s, which takes %s", name, takes);
    vector_each (known, found) {
        if (strcmp(*known, message) == 0)
            return;
    }
    *vector_push(found) = message;
}

/* An empty one counts as unset. */
static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool is_set_to(const char *name, const char *word)
{
    return variable(name) && strcasecmp(variable(name), word) == 0;
}

static uint64_t whole(faults *found, const char *name, int64_t least, uint64_t usual)
{
    const char *rest = variable(name);
    if (!rest)
        return usual;
    int64_t number = take_number(&rest);
    if (!*rest && number >= least)
        return (uint64_t)MIN(number, INT32_MAX);
    ignore(found, name, format("a whole number from %d, not '%s'", (int)least, variable(name)));
    return usual;
}

/* Returns the one of `words`, which NULL ends, that it is set to; or else the first. */
static const char *one_of(faults *found, const char *name, const char *const *words)
{
    string_builder all = {0};
    for (const char *const *word = words; *word; word++) {
        if (is_set_to(name, *word))
            return *word;
        append_format(&all, "%s%s", word == words ? "" : word[1] ? ", " : " or ", *word);
    }
    if (variable(name))
        ignore(found, name, format("%s, not '%s'", all.items, variable(name)));
    return words[0];
}

#define ONE_OF(found, name, ...) one_of(found, name, (const char *const[]){__VA_ARGS__, NULL})

/* The name of the variable that counts: the signal's own, or else the common one. */
static const char *name_for(const char *signal, const char *option)
{
    const char *own = format("OTEL_EXPORTER_OTLP_%s_%s", signal, option);
    return variable(own) ? own : format("OTEL_EXPORTER_OTLP_%s", option);
}

/* A % that begins no escape stays, and is noted. */
static const char *decoded(char *word, bool *has_stray_percent)
{
    word += strspn(word, " \t");
    for (size_t size = strlen(word); size > 0 && isblank((unsigned char)word[size - 1]);)
        word[--size] = '\0';
    char *out = word;
    for (const char *at = word; *at; at++) {
        bool is_escape =
            *at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        *has_stray_percent |= *at == '%' && !is_escape;
        *out++ = (char)(is_escape ? strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at);
        at += is_escape ? 2 : 0;
    }
    *out = '\0';
    return word;
}

struct pair_list {
    otel_pairs pairs;
    bool is_malformed;
    bool has_stray_percent;
};

static struct pair_list pairs_in(const char *name)
{
    struct pair_list list = {0};
    for (char *rest = variable(name) ? format("%s", variable(name)) : NULL; rest;) {
        char *value = strsep(&rest, ",");
        const char *key = decoded(strsep(&value, "="), &list.has_stray_percent);
        if (value && *key)
            *vector_push(&list.pairs) =
                (struct otel_pair){key, decoded(value, &list.has_stray_percent)};
        else
            list.is_malformed |= value || *key;
    }
    return list;
}

/* The message leaves the value out, since headers hold secrets. */
static otel_pairs headers_in(const char *name)
{
    struct pair_list list = pairs_in(name);
    vector_each (pair, &list.pairs)
        list.is_malformed |= strpbrk(pair->key, "\r\n") || strpbrk(pair->value, "\r\n");
    if (list.is_malformed)
        fail("%s takes KEY=VALUE pairs on one line, with commas between", name);
    return list.pairs;
}

/* The specification has the whole variable discarded for one fault. */
static otel_pairs resource(faults *found)
{
    static const char name[] = "OTEL_RESOURCE_ATTRIBUTES";
    struct pair_list list = pairs_in(name);
    if (list.is_malformed || list.has_stray_percent) {
        ignore(found, name, "KEY=VALUE pairs with commas between, and %25 for a percent sign");
        list.pairs.count = 0;
    }
    if (variable("OTEL_SERVICE_NAME"))
        *vector_push(&list.pairs) =
            (struct otel_pair){"service.name", variable("OTEL_SERVICE_NAME")};
    return list.pairs;
}

static const char *url_for(const char *signal, const char *path)
{
    const char *name = name_for(signal, "ENDPOINT");
    const char *url = variable(name) ? variable(name) : "http://localhost:4318";
    if (!starts_with(url, "http://") && !starts_with(url, "https://"))
        fail("%s takes an address that begins with http:// or https://", name);
    return strstr(name, signal)
               ? url
               : format("%s%sv1/%s", url, ends_with(text_of(url), "/") ? "" : "/", path);
}

static const char *as_set(const char *name)
{
    return format("%s is %s", name, variable(name));
}

/* The setting that turns a signal off, or NULL. */
static const char *why_off(faults *found, const char *signal)
{
    const char *exporters = format("OTEL_%s_EXPORTER", signal);
    if (strcmp(ONE_OF(found, "OTEL_SDK_DISABLED", "false", "true"), "true") == 0)
        return as_set("OTEL_SDK_DISABLED");
    return variable(exporters) && !strcasestr(variable(exporters), "otlp") ? as_set(exporters)
                                                                           : NULL;
}

static struct endpoint endpoint_for(faults *found, const char *signal, const char *path)
{
    const char *off = why_off(found, signal);
    if (off)
        return (struct endpoint){.why_off = off};
    const char *protocol = name_for(signal, "PROTOCOL");
    if (variable(protocol) && !is_set_to(protocol, "http/protobuf"))
        fail("%s, and Sonde speaks only http/protobuf", as_set(protocol));
    const char *compression = ONE_OF(found, name_for(signal, "COMPRESSION"), "none", "gzip");
    return (struct endpoint){url_for(signal, path),
                             headers_in(name_for(signal, "HEADERS")),
                             whole(found, name_for(signal, "TIMEOUT"), 0, USUAL_TIMEOUT_MS),
                             strcmp(compression, "gzip") == 0,
                             variable(name_for(signal, "CERTIFICATE")),
                             variable(name_for(signal, "CLIENT_CERTIFICATE")),
                             variable(name_for(signal, "CLIENT_KEY"))};
}

static double sampled_ratio(faults *found, const char *name)
{
    char *end = NULL;
    double ratio = strtod(variable(name) ?: "1", &end);
    if (!*end && ratio >= 0 && ratio <= 1)
        return ratio;
    ignore(found, name, format("a number from 0 to 1, not '%s'", variable(name)));
    return 1;
}

/* A request has no parent, so a parent-based sampler is its root's. */
static void choose_sampler(faults *found, struct otel_settings *settings)
{
    struct text sampler = text_of(ONE_OF(found, "OTEL_TRACES_SAMPLER", "always_on", "always_off",
                                         "traceidratio", "parentbased_always_on",
                                         "parentbased_always_off", "parentbased_traceidratio"));
    bool has_ratio = ends_with(sampler, "traceidratio");
    const char *name = has_ratio ? "OTEL_TRACES_SAMPLER_ARG" : "OTEL_TRACES_SAMPLER";
    settings->sampled_share = has_ratio ? sampled_ratio(found, name) : ends_with(sampler, "_on");
    if (settings->sampled_share == 0)
        settings->why_none_sampled = as_set(name);
}

struct otel_settings otel_settings(void (*tell)(const char *message))
{
    static const char capture[] = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";
    faults found = {0};
    const char *temporality = ONE_OF(&found, "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE",
                                     "cumulative", "delta", "lowmemory");
    struct otel_settings settings = {
        .traces = endpoint_for(&found, "TRACES", "traces"),
        .metrics = endpoint_for(&found, "METRICS", "metrics"),
        .resource = resource(&found),
        .batch_size = whole(&found, "OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 1, 512),
        .longest_value = whole(&found, "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", 0,
                               whole(&found, "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", 0, INT32_MAX)),
        .metric_interval_ms = whole(&found, "OTEL_METRIC_EXPORT_INTERVAL", 1, 60000),
        .wants_deltas = strcmp(temporality, "cumulative") != 0,
        .captures_text = is_set_to(capture, "true") || is_set_to(capture, "span_only") ||
                         is_set_to(capture, "span_and_event"),
    };
    choose_sampler(&found, &settings);
    vector_each (fault, &found)
        tell(*fault);
    return settings;
}
