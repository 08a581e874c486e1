/* A table as people see it. */
#include "tool/render/cell.h"

#include <inttypes.h>
#include <math.h>

#include "tool/base/unicode.h"
#include "tool/base/units.h"

static const char *number_text(struct value value, enum unit unit)
{
    double number = value_number(value);
    switch (unit) {
    case UNIT_COUNT:
    case UNIT_TALLY:
        return show_count(value.type == VALUE_REAL ? (uint64_t)llround(number) : value.u);
    case UNIT_NS:
    case UNIT_NS_PART:
    case UNIT_NS_BAR:
        return show_duration(number);
    case UNIT_BYTES:
        return show_scaled(number, "B");
    case UNIT_SHARE:
    case UNIT_BAR:
    case UNIT_GAUGE:
        return show_share(number);
    case UNIT_BYTE_RATE:
        return show_scaled(number, "B/s");
    case UNIT_FLOP_RATE:
        return show_scaled(number, "FLOP/s");
    default:
        return value.type == VALUE_INT    ? format("%" PRId64, value.i)
               : value.type == VALUE_UINT ? format("%" PRIu64, value.u)
                                          : show_real(number);
    }
}

const char *cell_text(struct value value, enum unit unit)
{
    switch (value.type) {
    case VALUE_NULL:
        return unit == UNIT_LABEL ? "" : "n/a";
    case VALUE_BOOL:
        return value.u ? "yes" : "no";
    case VALUE_TEXT:
        return unit == UNIT_QUOTED ? format("\"%s\"", printable(value.text))
                                   : printable(value.text);
    default:
        return number_text(value, unit);
    }
}

const char *bar_of(double fraction, size_t width)
{
    static const char *const eighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    size_t length = fraction > 0 ? (size_t)lround(MIN(fraction, 1) * (double)width * 8) : 0;
    string_builder bar = {0};
    for (size_t i = 0; i < length / 8; i++)
        append(&bar, text_of("█"));
    append(&bar, text_of(eighths[length % 8]));
    return bar.items;
}

bool column_is_shown(const struct table *table, size_t column)
{
    for (size_t row = 0; table->columns[column].title && row < table_rows_shown(table); row++) {
        struct value value = table_row(table, row)[column];
        enum unit unit = table->columns[column].unit;
        if (unit == UNIT_TALLY || unit == UNIT_NS_PART ? value.u > 0 : value.type != VALUE_NULL)
            return true;
    }
    return false;
}

bool column_is_numeric(const struct table *table, size_t column)
{
    for (size_t row = 0; row < table_rows_shown(table); row++) {
        if (table_row(table, row)[column].type == VALUE_TEXT)
            return false;
    }
    return true;
}

double column_largest(const struct table *table, size_t column)
{
    if (table->columns[column].unit == UNIT_GAUGE)
        return 1;
    double largest = 0;
    for (size_t row = 0; row < table_rows_shown(table); row++) {
        double number = value_number(table_row(table, row)[column]);
        largest = isfinite(number) ? fmax(largest, number) : largest;
    }
    return largest;
}

const char *table_remainder(const struct table *table)
{
    size_t left_out = table_rows(table) - table_rows_shown(table);
    return left_out ? format("… and %s more", show_count(left_out)) : NULL;
}
