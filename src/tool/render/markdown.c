/* A result as GitHub's Markdown, for a bug report or a pull request. */
#include "tool/base/unicode.h"
#include "tool/render/cell.h"
#include "tool/render/render.h"

enum {
    BAR_WIDTH = 10
};

static bool is_in_word(const char *string, const char *at)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    return at > string && at[1] && strchr(letters, at[-1]) && strchr(letters, at[1]);
}

/* Escapes whatever could become markup, a link, or a mention. */
static void write_escaped(FILE *out, const char *string)
{
    for (const char *at = string; *at; at++) {
        if (*at == '<' || *at == '>' || *at == '&') {
            fputs(*at == '<' ? "&lt;" : *at == '>' ? "&gt;" : "&amp;", out);
            continue;
        }
        if (strchr("\\`*[]|~#$@", *at) || (*at == '_' && !is_in_word(string, at)))
            putc('\\', out);
        putc(*at, out);
    }
}

static void write_prose(FILE *out, const char *before, const char *words, const char *after)
{
    fputs(before, out);
    write_escaped(out, printable(text_of(words)));
    fputs(after, out);
}

enum {
    LINE_TITLES,
    LINE_RULES,
    LINE_FIRST_ROW
};

/* What takes all of a column's rows to work out. */
struct shown_column {
    size_t column;
    double largest;
};

static void write_cell(FILE *out, const struct table *table, size_t line, struct shown_column shown)
{
    size_t column = shown.column;
    const struct table_column *about = &table->columns[column];
    if (line == LINE_TITLES) {
        write_escaped(out, about->title);
    } else if (line == LINE_RULES) {
        fputs(column_is_numeric(table, column) && !unit_has_bar(about->unit) ? "--:" : "---", out);
    } else {
        struct value value = table_row(table, line - LINE_FIRST_ROW)[column];
        if (unit_has_bar(about->unit) && value_number(value) > 0)
            fprintf(out, "%s ", bar_of(value_number(value) / shown.largest, BAR_WIDTH));
        write_escaped(out, cell_text(value, about->unit));
    }
}

static void write_table(FILE *out, const struct table *table)
{
    VECTOR(struct shown_column) columns = {0};
    for (size_t column = 0; column < table->width; column++) {
        if (column_is_shown(table, column))
            *vector_push(&columns) = (struct shown_column){column, column_largest(table, column)};
    }
    write_prose(out, "\n### ", table->title, "\n\n");
    for (size_t line = 0; line < LINE_FIRST_ROW + table_rows_shown(table); line++) {
        vector_each (shown, &columns) {
            fputs("| ", out);
            write_cell(out, table, line, *shown);
            putc(' ', out);
        }
        fputs("|\n", out);
    }
    if (table_remainder(table))
        write_prose(out, "\n", table_remainder(table), "\n");
}

static void write_passage(FILE *out, const struct passage *passage)
{
    write_prose(out, "\n### ", passage->title, "\n\n");
    vector_each (remark, &passage->remarks) {
        fprintf(out, "%*s", (int)(2 * remark->indent), "");
        write_prose(out, "- ", remark->subject, "");
        if (remark->ns.type != VALUE_NULL)
            write_prose(out, " (", cell_text(remark->ns, UNIT_NS), ")");
        if (remark->body)
            write_prose(out, " ", remark->body, "");
        if (remark->verdict)
            write_prose(out, " **", remark->verdict, "**");
        if (remark->hint)
            write_prose(out, " ", remark->hint, "");
        putc('\n', out);
    }
}

void render_markdown(FILE *out, const struct result *result)
{
    vector_each (headline, &result->headlines)
        write_prose(out, headline == result->headlines.items ? "## " : "\n", *headline, "\n");
    vector_each (passage, &result->passages)
        write_passage(out, passage);
    vector_each (table, &result->tables) {
        if (table_is_shown(*table))
            write_table(out, *table);
    }
    if (result->findings.count > 0)
        fputs("\n### Findings\n\n", out);
    vector_each (finding, &result->findings) {
        fprintf(out, "- **%s** ", severity_name(finding->severity));
        write_prose(out, "", finding->code, ": ");
        write_prose(out, "", finding->message, " ");
        write_prose(out, "", finding->hint, "\n");
    }
    if (result->closing)
        write_prose(out, "\n**", result->closing, "**\n");
    if (result->command)
        fprintf(out, "\n    %s\n", printable(text_of(result->command)));
}
