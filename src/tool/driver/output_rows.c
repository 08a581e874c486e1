/* Finds the rows in what a program printed. */
#include <ctype.h>
#include <math.h>

#include "core/quantity.h"
#include "tool/base/files.h"
#include "tool/driver/rows.h"

enum {
    MOST_BYTES = 16 << 20
};

struct scan {
    struct rows *rows;
    uint64_t line;
    json_t *tests_seen; /* by llama-bench's name for them */
};

/* Google Benchmark and Python write NaN and Infinity bare, which is no JSON. */
static struct text with_nulls(struct text text)
{
    static const char *const not_finite[] = {"-Infinity", "Infinity", "-NaN", "NaN"};
    string_builder out = {0};
    bool is_quoted = false;
    for (size_t at = 0, size = 0; at < text.size; at += size) {
        const char *here = text.bytes + at;
        size = is_quoted && here[0] == '\\' && here[1] && here[1] != '\n' ? 2 : 1;
        is_quoted = *here != '\n' && is_quoted != (*here == '"');
        struct text piece = {here, size};
        for (size_t i = 0; !is_quoted && size == 1 && i < COUNT_OF(not_finite); i++) {
            if (*here == not_finite[i][0] && starts_with(here, not_finite[i])) {
                size = strlen(not_finite[i]);
                piece = text_of("null");
            }
        }
        append(&out, piece);
    }
    return built(&out);
}

static void add_llama_bench(struct scan *scan, json_t *record)
{
    double prompt = member_number(record, "n_prompt");
    double generated = member_number(record, "n_gen");
    double depth = member_number(record, "n_depth");
    const char *name = format("%s%s%s%s", prompt > 0 ? format("pp%.0f", prompt) : "",
                              prompt > 0 && generated > 0 ? "+" : "",
                              generated > 0 ? format("tg%.0f", generated) : "",
                              depth > 0 ? format("@d%.0f", depth) : "");
    /* The same test again has other settings. */
    json_int_t seen = json_integer_value(json_object_get(scan->tests_seen, name)) + 1;
    member_set(scan->tests_seen, name, json_integer(seen));
    json_t *row =
        rows_add(scan->rows, scan->line, seen > 1 ? format("%s#%lld", name, seen) : name, record);
    member_set(row, "figures",
               json_pack("{s:O}", "tokens_per_s", json_object_get(record, "avg_ts")));
}

static void add_google_benchmark(struct scan *scan, json_t *record)
{
    static const char *const no_figures[] = {"family_index", "per_family_instance_index",
                                             "repetitions",  "repetition_index",
                                             "threads",      "iterations"};
    static const char *const times[] = {"real_time", "cpu_time"};
    const char *type = member_text(record, "run_type");
    const char *unit = member_text(record, "time_unit");
    const char *name = member_text(record, "name");
    uint64_t unit_ns = quantity_of_ns(format("1%s", unit ? unit : "ns"));
    if (json_is_true(json_object_get(record, "error_occurred")) || !name || !unit_ns) {
        const char *why = member_text(record, "error_message");
        rows_add_error(scan->rows, scan->line,
                       format("%s gave no time", name ? name : "a benchmark"), text_of(why));
        return;
    }
    json_t *figures = json_object_get(rows_add(scan->rows, scan->line, name, record), "figures");
    for (size_t i = 0; i < COUNT_OF(no_figures); i++)
        json_object_del(figures, no_figures[i]);
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        double ns = member_number(figures, times[i]) * (double)unit_ns;
        json_object_del(figures, times[i]);
        if (isfinite(ns))
            member_set(figures, format("%s_ns", times[i]), document_number(ns));
    }
    /* A mean or a deviation is no sample. */
    if ((type && strcmp(type, "aggregate") == 0) ||
        json_is_true(json_object_get(record, "skipped")))
        json_object_clear(figures);
}

static void add_record(struct scan *scan, json_t *record)
{
    json_t *benchmarks = json_object_get(record, "benchmarks");
    if (json_is_array(benchmarks) && json_object_get(record, "context")) {
        document_each (benchmark, benchmarks)
            add_google_benchmark(scan, benchmark);
    } else if (isfinite(member_number(record, "avg_ts")) && json_object_get(record, "n_gen")) {
        add_llama_bench(scan, record);
    } else if (json_is_object(record)) {
        rows_add(scan->rows, scan->line, member_text(record, "name"), record);
    } else {
        rows_add_error(scan->rows, scan->line, "an item of the list is no object", text_of(""));
    }
}

/* Returns the size of the document at the start, which may have many lines; 0 if there is none. */
static size_t take_document(struct scan *scan, struct text text, json_error_t *error)
{
    size_t flags = JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL;
    json_t *document = json_loadb(text.bytes, text.size, flags, error);
    if (!document && json_error_code(error) == json_error_numeric_overflow)
        document = json_loadb(text.bytes, text.size, flags | JSON_DECODE_INT_AS_REAL, error);
    if (json_is_object(document)) {
        add_record(scan, document);
    } else if (json_is_object(json_array_get(document, 0))) {
        document_each (record, document)
            add_record(scan, record);
    } else {
        return 0;
    }
    return (size_t)error->position;
}

/* Text is a bad line only among rows: a program that prints none is no source. */
static void scan_lines(struct rows *rows, struct text text, bool text_is_bad)
{
    struct scan scan = {rows, 1, json_object()};
    for (size_t size = 0; text.size > 0; text = text_after(text, size)) {
        json_error_t error = {0};
        char first = text.bytes[0];
        size = isspace((unsigned char)first)  ? 1
               : first == '{' || first == '[' ? take_document(&scan, text, &error)
                                              : 0;
        if (size == 0) {
            const char *end = memchr(text.bytes, '\n', text.size);
            size = end ? (size_t)(end - text.bytes) : text.size;
            if (first == '{' || text_is_bad)
                rows_add_error(rows, scan.line, first == '{' ? "broken JSON" : "no JSON object",
                               (struct text){text.bytes, size - (text.bytes[size - 1] == '\r')});
        }
        for (size_t i = 0; i < size; i++)
            scan.line += text.bytes[i] == '\n';
    }
}

void rows_read_output(struct rows *rows, const char *path)
{
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    struct text text = file_read(path, MOST_BYTES);
    if (!memchr(text.bytes, '{', text.size))
        return;
    if (starts_with(text.bytes, byte_order_mark))
        text = text_after(text, strlen(byte_order_mark));
    text = with_nulls(text);
    struct rows trial = rows_new();
    trial.source = rows->source = "stdout";
    scan_lines(&trial, text, false);
    scan_lines(rows, text, json_array_size(trial.rows) > 0);
    if (file_size(path) > MOST_BYTES)
        rows_add_error(rows, 0, "only the first 16 MiB were read", text_of(""));
}
