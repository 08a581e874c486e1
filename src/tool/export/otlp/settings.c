/* Reads the variables of OpenTelemetry's SDK and exporter specifications. */
#include "tool/export/otlp/settings.h"

#include <ctype.h>

#include "tool/base/numbers.h"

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

static uint64_t whole(const char *name, uint64_t least, uint64_t usual)
{
    return variable(name) ? parse_whole(name, variable(name), least, INT32_MAX) : usual;
}

/* The name of the variable that counts: the signal's own, or else the common one. */
static const char *name_for(const char *signal, const char *option)
{
    const char *own = format("OTEL_EXPORTER_OTLP_%s_%s", signal, option);
    return variable(own) ? own : format("OTEL_EXPORTER_OTLP_%s", option);
}

static const char *decoded(char *word)
{
    word += strspn(word, " \t");
    for (size_t size = strlen(word); size > 0 && isblank((unsigned char)word[size - 1]);)
        word[--size] = '\0';
    char *out = word;
    for (const char *at = word; *at; at++) {
        bool is_escape =
            *at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        *out++ = (char)(is_escape ? strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at);
        at += is_escape ? 2 : 0;
    }
    *out = '\0';
    return word;
}

/* The message leaves the value out, since headers hold secrets. */
static otel_pairs pairs_in(const char *name)
{
    otel_pairs pairs = {0};
    for (char *rest = variable(name) ? format("%s", variable(name)) : NULL; rest;) {
        char *value = strsep(&rest, ",");
        const char *key = decoded(strsep(&value, "="));
        if (!value && !*key)
            continue;
        struct otel_pair pair = {key, value ? decoded(value) : NULL};
        if (!pair.value || !*key || strpbrk(key, "\r\n") || strpbrk(pair.value, "\r\n"))
            fail("%s takes KEY=VALUE pairs on one line, with commas between", name);
        *vector_push(&pairs) = pair;
    }
    return pairs;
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

static struct endpoint endpoint_for(const char *signal, const char *path)
{
    const char *exporters = variable(format("OTEL_%s_EXPORTER", signal));
    if (is_set_to("OTEL_SDK_DISABLED", "true") || (exporters && !strcasestr(exporters, "otlp")))
        return (struct endpoint){path};
    const char *protocol = name_for(signal, "PROTOCOL");
    const char *compression = name_for(signal, "COMPRESSION");
    if (variable(protocol) && !is_set_to(protocol, "http/protobuf"))
        fail("%s is %s, and Sonde speaks only http/protobuf", protocol, variable(protocol));
    if (variable(compression) && !is_set_to(compression, "gzip") && !is_set_to(compression, "none"))
        fail("%s takes gzip or none, not '%s'", compression, variable(compression));
    return (struct endpoint){path,
                             url_for(signal, path),
                             pairs_in(name_for(signal, "HEADERS")),
                             whole(name_for(signal, "TIMEOUT"), 1, 10000),
                             is_set_to(compression, "gzip"),
                             variable(name_for(signal, "CERTIFICATE")),
                             variable(name_for(signal, "CLIENT_CERTIFICATE")),
                             variable(name_for(signal, "CLIENT_KEY"))};
}

/* A request has no parent, so a parent-based sampler is its root's. */
static double sampled_share(void)
{
    struct text sampler = text_of(variable("OTEL_TRACES_SAMPLER"));
    const char *share = variable("OTEL_TRACES_SAMPLER_ARG");
    if (!share || !ends_with(sampler, "traceidratio"))
        return !ends_with(sampler, "always_off");
    char *end = NULL;
    double number = strtod(share, &end);
    if (*end || !(number >= 0 && number <= 1))
        fail("OTEL_TRACES_SAMPLER_ARG takes a number from 0 to 1, not '%s'", share);
    return number;
}

struct otel_settings otel_settings(void)
{
    static const char capture[] = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";
    static const char temporality[] = "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE";
    struct otel_settings settings = {
        endpoint_for("TRACES", "traces"),
        endpoint_for("METRICS", "metrics"),
        pairs_in("OTEL_RESOURCE_ATTRIBUTES"),
        sampled_share(),
        whole("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 1, 512),
        whole("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", 0,
              whole("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", 0, INT32_MAX)),
        whole("OTEL_METRIC_EXPORT_INTERVAL", 1, 60000),
        is_set_to(temporality, "delta") || is_set_to(temporality, "lowmemory"),
        is_set_to(capture, "true") || is_set_to(capture, "span_only") ||
            is_set_to(capture, "span_and_event"),
    };
    if (variable("OTEL_SERVICE_NAME"))
        *vector_push(&settings.resource) =
            (struct otel_pair){"service.name", variable("OTEL_SERVICE_NAME")};
    return settings;
}
