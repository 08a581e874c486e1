/* A result as one page: its data as JSON, and the script of render/page, which draws it. */
#include <inttypes.h>
#include <math.h>

#include "tool/base/json.h"
#include "tool/base/unicode.h"
#include "tool/render/render.h"

/* cmake/embed_page.cmake makes these. */
extern const char page_script[], page_style[];

/* A table gets so many bytes, and a figure more. While all come to too many, they get half. */
enum {
    MOST_BYTES = 4700000,
    FIGURE_BYTES = 3 << 20,
    TABLES_FOR_A_FIGURE = 8,
    MOST_ROWS = 4096,
    LONGEST_TEXT = 2000,
    LONGEST_IN_A_FIGURE = 160
};

static const char HEAD[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:; "
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<link rel=\"icon\" href=\"data:,\">\n<title>Sonde</title>\n";

struct page {
    FILE *out; /* writes to the next two */
    char *bytes;
    size_t size;
    long figure_bytes;
};

static long table_end(const struct page *page, bool is_figure)
{
    return ftell(page->out) + page->figure_bytes / (is_figure ? 1 : TABLES_FOR_A_FIGURE);
}

static void close_page(void *context)
{
    struct page *page = context;
    if (page->out)
        fclose(page->out);
    free(page->bytes);
}

/* JSON has no infinities, so they go as text. */
static void write_value(FILE *out, struct value value)
{
    if (value.type == VALUE_TEXT) {
        const char *shown = printable(text_prefix(value.text, LONGEST_TEXT));
        json_write_text(out, text_of(shown));
        release(*shown ? (void *)shown : NULL);
    } else if (value.type == VALUE_REAL) {
        fprintf(out, isfinite(value.real) ? "%.9g" : "\"%g\"", value.real);
    } else if (value.type == VALUE_INT) {
        fprintf(out, "%" PRId64, value.i);
    } else if (value.type == VALUE_UINT) {
        fprintf(out, "%" PRIu64, value.u);
    } else {
        fputs(value.type == VALUE_NULL ? "null" : value.u ? "true" : "false", out);
    }
}

static void write_members(FILE *out, const struct fact *members, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        fprintf(out, "%s\"%s\":", i ? "," : "", members[i].key);
        write_value(out, members[i].value);
    }
}

/* Leaves the object open. */
#define OPEN_OBJECT(out, is_first, ...)                   \
    do {                                                  \
        const struct fact members_[] = {__VA_ARGS__};     \
        fputs((is_first) ? "{" : ",{", out);              \
        write_members(out, members_, COUNT_OF(members_)); \
    } while (0)

static void write_table(const struct page *page, const struct table *table, bool is_first)
{
    static const char *const units[] = {[UNIT_PLAIN] = "plain",
                                        [UNIT_LABEL] = "label",
                                        [UNIT_QUOTED] = "quoted",
                                        [UNIT_PATH] = "plain",
                                        [UNIT_COUNT] = "count",
                                        [UNIT_TALLY] = "tally",
                                        [UNIT_NS] = "ns",
                                        [UNIT_NS_PART] = "ns_part",
                                        [UNIT_NS_BAR] = "ns bar",
                                        [UNIT_BYTES] = "bytes",
                                        [UNIT_SHARE] = "share",
                                        [UNIT_BAR] = "share bar",
                                        [UNIT_GAUGE] = "share gauge",
                                        [UNIT_BYTE_RATE] = "bytes/s",
                                        [UNIT_FLOP_RATE] = "flops/s"};
    FILE *out = page->out;
    OPEN_OBJECT(out, is_first, {"key", string_value(table->key)},
                {"title", string_value(table->title)}, {"total", uint_value(table_rows(table))},
                {"shown", uint_value(table->rows_shown)});
    fputs(",\"columns\":[", out);
    for (size_t i = 0; i < table->width; i++) {
        const struct table_column *column = &table->columns[i];
        OPEN_OBJECT(out, i == 0, {"key", string_value(column->key)},
                    {"title", string_value(column->title)},
                    {"unit", string_value(units[column->unit])});
        putc('}', out);
    }
    fputs("],\"cells\":[", out);
    long end = table_end(page, table->is_figure);
    size_t rows = table->is_figure ? table_rows(table) : MIN(table_rows(table), (size_t)MOST_ROWS);
    for (size_t i = 0; i < rows * table->width && (i % table->width || ftell(out) < end); i++) {
        struct value value = table->cells.items[i];
        if (table->is_figure && value.type == VALUE_TEXT)
            value.text = text_prefix(value.text, LONGEST_IN_A_FIGURE);
        fputs(i ? "," : "", out);
        write_value(out, value);
    }
    fputs("]}", out);
}

static void write_findings(const struct page *page, const struct result *result)
{
    FILE *out = page->out;
    fputs(",\"findings\":[", out);
    long end = table_end(page, false);
    for (size_t i = 0; i < result->findings.count && ftell(out) < end; i++) {
        const struct finding *finding = &result->findings.items[i];
        OPEN_OBJECT(out, i == 0, {"code", string_value(finding->code)},
                    {"severity", string_value(severity_name(finding->severity))},
                    {"message", string_value(finding->message)},
                    {"hint", string_value(finding->hint)});
        fputs(",\"evidence\":{", out);
        write_members(out, finding->evidence.items, finding->evidence.count);
        fputs("}}", out);
    }
    putc(']', out);
}

static void write_passages(const struct page *page, const struct result *result)
{
    FILE *out = page->out;
    long end = table_end(page, true);
    fputs(",\"passages\":[", out);
    for (size_t i = 0; i < result->passages.count && ftell(out) < end; i++) {
        const struct passage *passage = &result->passages.items[i];
        OPEN_OBJECT(out, i == 0, {"title", string_value(passage->title)});
        fputs(",\"remarks\":[", out);
        for (size_t j = 0; j < passage->remarks.count && ftell(out) < end; j++) {
            const struct remark *remark = &passage->remarks.items[j];
            OPEN_OBJECT(out, j == 0, {"indent", uint_value(remark->indent)},
                        {"subject", string_value(remark->subject)}, {"ns", remark->ns},
                        {"body", string_value(remark->body)},
                        {"verdict", string_value(remark->verdict)},
                        {"hint", string_value(remark->hint)},
                        {"severity", value_if(remark->is_fault,
                                              string_value(severity_name(remark->severity)))});
            putc('}', out);
        }
        fputs("]}", out);
    }
    putc(']', out);
}

/* Leaves the object open. */
static void write_result(const struct page *page, const struct result *result)
{
    FILE *out = page->out;
    OPEN_OBJECT(out, true, {"closing", string_value(result->closing)},
                {"command", string_value(result->command)});
    fputs(",\"headlines\":[", out);
    vector_each (headline, &result->headlines) {
        fputs(headline == result->headlines.items ? "" : ",", out);
        write_value(out, string_value(*headline));
    }
    fputs("],\"facts\":{", out);
    write_members(out, result->facts.items, result->facts.count);
    fputs("},\"tables\":[", out);
    vector_each (table, &result->tables)
        write_table(page, *table, table == result->tables.items);
    putc(']', out);
    write_findings(page, result);
    write_passages(page, result);
}

static struct text data_of(struct page *page, const struct result *result)
{
    FILE *out = page->out;
    rewind(out);
    write_result(page, result);
    fputs(",\"sections\":[", out);
    vector_each (section, &result->sections) {
        OPEN_OBJECT(out, section == result->sections.items, {"name", string_value(section->name)},
                    {"title", string_value(section->title)},
                    {"remedy", string_value(section->remedy)});
        fputs(section->result ? ",\"result\":" : ",\"result\":null", out);
        if (section->result)
            write_result(page, section->result);
        fputs(section->result ? "}}" : "}", out);
    }
    fputs("]}", out);
    if (fflush(out) != 0 || ferror(out))
        fail("out of memory");
    return (struct text){page->bytes, (size_t)ftell(out)};
}

static size_t escaped_size(struct text data)
{
    size_t size = data.size;
    for (size_t i = 0; i < data.size; i++)
        size += data.bytes[i] == '<' ? strlen("u003c") : 0;
    return size;
}

void render_html(FILE *out, const struct result *result)
{
    struct page *page = NEW(struct page);
    defer(close_page, page);
    page->out = open_memstream(&page->bytes, &page->size);
    if (!page->out)
        fail("out of memory");
    page->figure_bytes = FIGURE_BYTES;
    struct text data = data_of(page, result);
    while (escaped_size(data) > MOST_BYTES && (page->figure_bytes /= 2) > 0)
        data = data_of(page, result);

    fprintf(out,
            "%s<style>\n%s</style>\n</head>\n<body>\n<noscript>This report needs "
            "JavaScript.</noscript>\n"
            "<script type=\"application/json\" id=\"data\">",
            HEAD, page_style);
    /* Only a '<' can end the element, and JSON has those only in strings. */
    for (size_t i = 0; i < data.size; i++) {
        if (data.bytes[i] == '<')
            fputs("\\u003c", out);
        else
            putc(data.bytes[i], out);
    }
    fprintf(out, "</script>\n<script type=\"module\">\n%s</script>\n</body>\n</html>\n",
            page_script);
}
