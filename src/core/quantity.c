/* Reads numbers with units, in any locale. */
#include "core/quantity.h"

#include <strings.h>

int64_t take_number(const char **at)
{
    enum {
        MAX_DIGITS = 18
    };
    const char *start = *at;
    int64_t number = 0;
    for (; **at >= '0' && **at <= '9'; (*at)++) {
        if (*at - start == MAX_DIGITS)
            return -1;
        number = number * 10 + (**at - '0');
    }
    return *at > start ? number : -1;
}

struct unit {
    const char *name; /* NULL ends the list */
    double size;
};

static uint64_t quantity_in(const struct unit *units, const char *at)
{
    double number = (double)take_number(&at);
    if (number >= 0 && *at == '.') {
        const char *digits = ++at;
        double fraction = (double)take_number(&at);
        for (; digits < at; digits++)
            fraction /= 10;
        number = fraction < 0 ? -1 : number + fraction;
    }
    at += *at == ' ';
    for (; units->name && number > 0; units++) {
        if (strcasecmp(at, units->name) == 0 && number * units->size < 0x1p63)
            return (uint64_t)(number * units->size + 0.5);
    }
    return 0;
}

uint64_t quantity_of_bytes(const char *word)
{
    static const struct unit units[] = {
        {"", 1},         {"B", 1},       {"K", 0x1p10},   {"KB", 0x1p10},
        {"KiB", 0x1p10}, {"M", 0x1p20},  {"MB", 0x1p20},  {"MiB", 0x1p20},
        {"G", 0x1p30},   {"GB", 0x1p30}, {"GiB", 0x1p30}, {0},
    };
    return quantity_in(units, word);
}

uint64_t quantity_of_ns(const char *word)
{
    static const struct unit units[] = {{"ns", 1},     {"us", 1e3},   {"µs", 1e3},
                                        {"ms", 1e6},   {"s", 1e9},    {"m", 60e9},
                                        {"min", 60e9}, {"h", 3600e9}, {0}};
    return quantity_in(units, word);
}
