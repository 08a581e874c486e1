/* A word is a contraction; or a run of letters, of digits or of symbols, with the space before it;
 * or a run of white space.
 *
 * This is exact for ASCII. Beyond it, a short table stands in for Unicode's categories: what it
 * does not list, such as the vowel signs of Indic scripts, counts as a letter. */
#include "words.h"

#include <string.h>

enum category {
    LETTER,
    DIGIT,
    SYMBOL,
    WHITE
};

/* The first that matches holds. */
static const struct range {
    uint32_t first;
    uint32_t last;
    enum category category;
} ranges[] = {
    {'a', 'z', LETTER},       {'A', 'Z', LETTER},       {'0', '9', DIGIT},
    {' ', ' ', WHITE},        {'\t', '\r', WHITE},      {0x85, 0x85, WHITE},
    {0xA0, 0xA0, WHITE},      {0xAA, 0xAA, LETTER},     {0xB5, 0xB5, LETTER},
    {0xBA, 0xBA, LETTER},     {0xB2, 0xB3, DIGIT},      {0xB9, 0xB9, DIGIT},
    {0xBC, 0xBE, DIGIT},      {0x00, 0xBF, SYMBOL},     {0xD7, 0xD7, SYMBOL},
    {0xF7, 0xF7, SYMBOL},     {0x300, 0x36F, SYMBOL},   {0x660, 0x669, DIGIT},
    {0x2000, 0x200A, WHITE},  {0x2028, 0x2029, WHITE},  {0x202F, 0x202F, WHITE},
    {0x2150, 0x2182, DIGIT},  {0x2460, 0x249B, DIGIT},  {0x2000, 0x2BFF, SYMBOL},
    {0x3000, 0x3000, WHITE},  {0x3005, 0x3006, LETTER}, {0x3007, 0x3007, DIGIT},
    {0x3001, 0x3020, SYMBOL}, {0x30FB, 0x30FB, SYMBOL}, {0xFE00, 0xFE6F, SYMBOL},
    {0xFF10, 0xFF19, DIGIT},  {0xFF01, 0xFF20, SYMBOL}, {0xFF3B, 0xFF40, SYMBOL},
    {0xFF5B, 0xFF65, SYMBOL}, {0xFFE0, 0xFFFF, SYMBOL}, {0x1F000, 0x1FAFF, SYMBOL},
};

static const char *const contractions[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};

static enum category first_category(struct text text)
{
    uint32_t character = take_character(&text);
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        if (character >= ranges[i].first && character <= ranges[i].last)
            return ranges[i].category;
    }
    return LETTER;
}

/* Whether a word begins here that a space may lead. */
static bool takes_space(struct text text, bool splits_digits)
{
    if (text.size == 0)
        return false;
    enum category category = first_category(text);
    return category != WHITE && !(category == DIGIT && splits_digits);
}

static struct text after_word(struct text text, bool splits_digits)
{
    for (size_t i = 0; i < COUNT_OF(contractions); i++) {
        if (text_starts_with(text, text_of(contractions[i])))
            return text_after(text, strlen(contractions[i]));
    }
    if (text.bytes[0] == ' ' && takes_space(text_after(text, 1), splits_digits))
        text = text_after(text, 1);
    enum category category = first_category(text);
    take_character(&text);
    if (category == DIGIT && splits_digits)
        return text;

    while (text.size > 0 && first_category(text) == category) {
        struct text next = text;
        take_character(&next);
        /* White space leaves its last character to the word that follows. */
        if (category == WHITE && takes_space(next, splits_digits))
            break;
        text = next;
    }
    return text;
}

struct text take_word(struct text *text, bool splits_digits)
{
    struct text whole = *text;
    *text = after_word(whole, splits_digits);
    return (struct text){whole.bytes, whole.size - text->size};
}
