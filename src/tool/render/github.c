/* Measurements as github-action-benchmark's `customSmallerIsBetter` takes them.
 *
 * One file has one direction, so a rate becomes the time for one. */
#include "tool/base/json.h"
#include "tool/render/render.h"

/* A command's name or line says more than its letter. */
static const char *subject_of(const struct table *commands, struct value label)
{
    for (size_t row = 0; commands && row < table_rows(commands); row++) {
        struct value name = table_cell(commands, row, "name");
        if (text_equal(table_row(commands, row)->text, label.text))
            return (name.type ? name : table_cell(commands, row, "line")).text.bytes;
    }
    return label.text.bytes;
}

void render_github(FILE *out, const struct result *result)
{
    const struct table *metrics = result_table_named(result, "metrics");
    if (!metrics)
        fail("the format github-benchmark is for the results of `sonde bench` and of suites");
    const char *separator = "\n";
    putc('[', out);
    for (size_t row = 0; row < table_rows(metrics); row++) {
        struct value better = table_cell(metrics, row, "better");
        struct text metric = table_cell(metrics, row, "metric").text;
        double median = value_number(table_cell(metrics, row, "median"));
        bool is_rate = text_equal(better.text, text_of("higher"));
        if (!better.type || (is_rate && median <= 0))
            continue;
        double value = is_rate ? 1e9 / median : median;
        double spread =
            value_number(table_cell(metrics, row, "mad")) * (is_rate ? value / median : 1);
        const char *last_word = strrchr(metric.bytes, '_');
        fprintf(out, "%s  {\"name\": ", separator);
        json_write_text(out, text_of(format("%s: %s%s",
                                            subject_of(result_table_named(result, "commands"),
                                                       *table_row(metrics, row)),
                                            is_rate ? "1 / " : "", metric.bytes)));
        fputs(", \"unit\": ", out);
        json_write_text(out, text_of(is_rate ? "ns" : last_word ? last_word + 1 : metric.bytes));
        fputs(", \"value\": ", out);
        json_write_real(out, value);
        fprintf(out,
                ", \"range\": \"± %.3g\", \"extra\": \"median of %.0f runs, and the median "
                "distance from it\"}",
                spread, value_number(table_cell(metrics, row, "runs")));
        separator = ",\n";
    }
    fputs("\n]\n", out);
}
