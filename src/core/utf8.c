/* UTF-8 decoding and encoding. */
#include "core/utf8.h"

int32_t utf8_take(struct text *text)
{
    static const int32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text->bytes;
    size_t length = utf8_length(bytes[0]);
    bool valid = length > 0 && length <= text->size;
    int32_t character = length == 1 ? bytes[0] : bytes[0] & (0x7F >> length);
    for (size_t i = 1; valid && i < length; i++) {
        valid = utf8_continues(text->bytes[i]);
        character = character << 6 | (bytes[i] & 0x3F);
    }
    bool is_surrogate = character >= 0xD800 && character <= 0xDFFF;
    valid = valid && character >= smallest[length] && character <= 0x10FFFF && !is_surrogate;
    *text = text_after(*text, valid ? length : 1);
    return valid ? character : NOT_UTF8;
}

size_t utf8_put(uint32_t character, char *out)
{
    static const unsigned char marks[] = {0, 0, 0xC0, 0xE0, 0xF0};
    if (character > 0x10FFFF || (character >= 0xD800 && character <= 0xDFFF))
        character = 0xFFFD;
    size_t length = character < 0x80 ? 1 : character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
    for (size_t i = length; i-- > 1; character >>= 6)
        out[i] = (char)(0x80 | (character & 0x3F));
    out[0] = (char)(marks[length] | character);
    return length;
}
