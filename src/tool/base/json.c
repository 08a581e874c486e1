/* Strict JSON scalars. */
#include "tool/base/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "tool/base/unicode.h"

void json_write_text(FILE *out, struct text text)
{
    putc('"', out);
    const char *unwritten = text.bytes;
    while (text.size > 0) {
        const char *start = text.bytes;
        int32_t character = utf8_take(&text);
        if (character != '"' && character != '\\' && !is_control(character))
            continue;
        fwrite(unwritten, 1, (size_t)(start - unwritten), out);
        unwritten = text.bytes;
        if (character == '"' || character == '\\' || character == '\n')
            fprintf(out, "\\%c", character == '\n' ? 'n' : character);
        else
            fprintf(out, "\\u%04x", character == NOT_UTF8 ? 0xFFFDU : (unsigned)character);
    }
    if (text.bytes != unwritten)
        fwrite(unwritten, 1, (size_t)(text.bytes - unwritten), out);
    putc('"', out);
}

void json_write_real(FILE *out, double value)
{
    char digits[32] = "null";
    for (int precision = 15; isfinite(value) && precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (strtod(digits, NULL) == value)
            break;
    }
    fputs(digits, out);
}

void json_write_float(FILE *out, float value)
{
    char digits[32] = "null";
    for (int precision = 6; isfinite(value) && precision <= 9; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (strtof(digits, NULL) == value)
            break;
    }
    fputs(digits, out);
}

void json_write_ints(FILE *out, const int64_t *items, size_t count)
{
    putc('[', out);
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%s%" PRId64, i ? "," : "", items[i]);
    putc(']', out);
}
