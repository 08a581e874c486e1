/* Numbers in options and files. */
#include "tool/base/numbers.h"

#include "core/quantity.h"
#include "tool/base/units.h"
#include "tool/base/vector.h"

uint64_t parse_whole(const char *what, const char *word, uint64_t least, uint64_t most)
{
    const char *at = word;
    int64_t number = take_number(&at);
    if (*at || number < 0 || (uint64_t)number < least || (uint64_t)number > most)
        fail("%s takes a whole number from %s to %s, not '%s'", what, show_count(least),
             show_count(most), word);
    return (uint64_t)number;
}

double parse_share(const char *what, const char *word)
{
    char *end = NULL;
    double share = strtod(word, &end);
    bool is_percent = *end == '%';
    if (end == word || end[is_percent] || !(share >= 0 && (is_percent ? share <= 100 : share < 1)))
        fail("%s takes a percentage up to 100%%, such as 5%%, or a fraction below 1, such as 0.05; "
             "not '%s'",
             what, word);
    return is_percent ? share / 100 : share;
}

uint64_t parse_timeout(const char *what, const char *word)
{
    uint64_t ns = quantity_of_ns(word);
    ns = ns ? ns : quantity_of_ns(format("%ss", word));
    if (ns == 0)
        fail("%s takes a time, such as 30, 1.5s or 10m, not '%s'", what, word);
    return ns;
}
