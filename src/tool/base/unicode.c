/* UTF-8 decoding, escaping and display widths. */
#include "tool/base/unicode.h"

#include <locale.h>
#include <pthread.h>
#include <wchar.h>

bool is_control(int32_t character)
{
    return character < 0x20 || (character >= 0x7F && character < 0xA0) ||
           (character >= 0x2028 && character <= 0x202E) ||
           (character >= 0x2066 && character <= 0x2069);
}

const char *printable(struct text text)
{
    string_builder out = {0};
    while (text.size > 0) {
        const char *start = text.bytes;
        int32_t character = utf8_take(&text);
        if (character == '\n' || character == '\t' || character == '\r')
            append(&out, text_of(character == '\n' ? "\\n" : character == '\t' ? "\\t" : "\\r"));
        else if (!is_control(character))
            append(&out, (struct text){start, (size_t)(text.bytes - start)});
        else if (character < 0x80)
            append_format(&out, "\\x%02x", (unsigned char)*start);
        else
            append_format(&out, "\\u%04x", (unsigned)character);
    }
    return built(&out).bytes;
}

void append_valid(string_builder *out, struct text text)
{
    struct text run = {text.bytes, 0};
    while (text.size > 0) {
        bool is_valid = utf8_take(&text) != NOT_UTF8;
        if (is_valid) {
            run.size = (size_t)(text.bytes - run.bytes);
            continue;
        }
        append(out, run);
        append(out, text_of("\uFFFD"));
        run = (struct text){text.bytes, 0};
    }
    append(out, run);
}

static locale_t utf8; /* NULL if the system has none */

static void open_locale(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

static size_t character_width(int32_t character)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (character < 0x300)
        return 1;
    pthread_once(&once, open_locale);
    if (!utf8)
        return 1;
    locale_t before = uselocale(utf8);
    int width = wcwidth((wchar_t)character);
    uselocale(before);
    return width < 0 ? 1 : (size_t)width;
}

size_t display_width(const char *string)
{
    size_t width = 0;
    for (struct text rest = text_of(string); rest.size > 0;)
        width += character_width(utf8_take(&rest));
    return width;
}

struct text prefix_of_width(const char *string, size_t width)
{
    struct text prefix = {string, 0};
    size_t used = 0;
    for (struct text rest = text_of(string); rest.size > 0;) {
        used += character_width(utf8_take(&rest));
        if (used > width)
            break;
        prefix.size = (size_t)(rest.bytes - string);
    }
    return prefix;
}
