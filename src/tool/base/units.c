/* Quantities as people read them. */
#include "tool/base/units.h"

#include <inttypes.h>
#include <math.h>

#include "tool/base/vector.h"

const char *show_real(double value)
{
    double size = fabs(value);
    if (isnan(value))
        return "nan";
    if (isinf(value) || size >= 1e9 || size < 0.9995)
        return format("%.3g", value);
    return format("%.*f", size < 9.995 ? 2 : size < 99.95 ? 1 : 0, value);
}

/* Divides by 1000 at most `limit` times, until three digits are left. Returns how often. */
static size_t scale_down(double *value, size_t limit)
{
    size_t steps = 0;
    for (; fabs(*value) >= 999.5 && steps < limit; steps++)
        *value /= 1000;
    return steps;
}

const char *show_duration(double ns)
{
    static const char *const units[] = {"ns", "µs", "ms", "s"};
    size_t step = scale_down(&ns, COUNT_OF(units) - 1);
    return step == 0 ? format("%.0f ns", ns) : format("%s %s", show_real(ns), units[step]);
}

const char *show_scaled(double value, const char *unit)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P", "E"};
    size_t step = scale_down(&value, COUNT_OF(prefixes) - 1);
    return step == 0 ? format("%.0f %s", value, unit)
                     : format("%s %s%s", show_real(value), prefixes[step], unit);
}

const char *show_share(double fraction)
{
    if (isinf(fraction))
        return "infinite";
    /* An error may be far below a tenth of a percent, and still not 0. */
    return format(fraction > 0 && fraction < 0.0005 ? "%.1g%%" : "%.1f%%", fraction * 100);
}

const char *show_count(uint64_t count)
{
    const char *digits = format("%" PRIu64, count);
    string_builder out = {0};
    for (size_t left = strlen(digits); left > 0; left--)
        append_format(&out, "%c%s", *digits++, left % 3 == 1 && left > 1 ? "," : "");
    return out.items;
}

const char *show_plural(uint64_t count, const char *noun)
{
    bool hisses = noun[strlen(noun) - 1] == 's' || ends_with(text_of(noun), "ch");
    return format("%s %s%s", show_count(count), noun, count == 1 ? "" : hisses ? "es" : "s");
}

const char *shell_quoted(const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
    if (word[0] && word[strspn(word, plain)] == '\0')
        return word;
    string_builder out = {0};
    append(&out, text_of("'"));
    for (; *word; word++)
        append(&out, *word == '\'' ? text_of("'\\''") : (struct text){word, 1});
    append(&out, text_of("'"));
    return out.items;
}
