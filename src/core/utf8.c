/* UTF-8 decoding. */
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
