/* The JSON scanner. A plain key, string or number that lies whole in the source's latest bytes is
 * used where it is. Any other is gathered a piece at a time. */
#include "tool/trace/import/scanner.h"

#include <ctype.h>
#include <inttypes.h>

#include "tool/base/unicode.h"

static struct text rest_of(const struct scanner *scanner)
{
    return (struct text){scanner->at, (size_t)(scanner->end - scanner->at)};
}

static uint64_t offset_of(const struct scanner *scanner)
{
    return scanner->end_offset - rest_of(scanner).size;
}

static int peek_byte(struct scanner *scanner)
{
    if (UNLIKELY(scanner->at == scanner->end)) {
        struct text more = scanner->source.next(scanner->source.state);
        scanner->at = more.bytes;
        scanner->end = more.bytes + more.size;
        scanner->end_offset += more.size;
    }
    return scanner->at != scanner->end ? (unsigned char)*scanner->at : END_OF_INPUT;
}

static void advance(struct scanner *scanner, size_t size)
{
    scanner->at += size;
}

static bool is_space(int byte)
{
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static void keep(struct scanner *scanner, struct text text)
{
    append(&scanner->text, text_prefix(text, LONGEST_JSON_TEXT - scanner->text.count));
}

static void keep_next(struct scanner *scanner, size_t size)
{
    keep(scanner, text_prefix(rest_of(scanner), size));
    advance(scanner, size);
}

static inline const char *after_spaces(const char *at, const char *end)
{
    while (at != end && (unsigned char)*at <= ' ' && is_space(*at))
        at++;
    return at;
}

int scanner_peek_slowly(struct scanner *scanner)
{
    for (;;) {
        scanner->at = after_spaces(scanner->at, scanner->end);
        if (scanner->at != scanner->end)
            return (unsigned char)*scanner->at;
        if (peek_byte(scanner) == END_OF_INPUT)
            return END_OF_INPUT;
    }
}

static _Noreturn void refuse(const struct scanner *scanner, uint64_t offset, const char *what,
                             struct text found)
{
    fail("%s has malformed JSON at byte %" PRIu64 "%s: expected %s, not '%s'", scanner->path,
         offset, scanner->is_compressed ? " of its contents" : "", what,
         printable(text_prefix(found, 20)));
}

void scanner_expected(struct scanner *scanner, const char *what)
{
    if (peek_byte(scanner) != END_OF_INPUT)
        refuse(scanner, offset_of(scanner), what, rest_of(scanner));
    scanner->is_cut = true;
}

static uint32_t read_code(struct scanner *scanner)
{
    char digits[5] = "";
    for (int i = 0; i < 4 && !scanner->is_cut; i++) {
        if (!isxdigit(peek_byte(scanner))) {
            scanner_expected(scanner, "four hexadecimal digits");
        } else {
            digits[i] = *scanner->at;
            advance(scanner, 1);
        }
    }
    return (uint32_t)strtoul(digits, NULL, 16);
}

/* The first half of a surrogate pair is kept as three bytes, and taken back if the second comes. */
static void keep_code(struct scanner *scanner, uint32_t code)
{
    const unsigned char *end = (unsigned char *)built(&scanner->text).bytes + scanner->text.count;
    if (code >> 10 == 0xDC00 >> 10 && scanner->text.count >= 3 && end[-3] == 0xED &&
        end[-2] >> 4 == 0xA) {
        code = 0x10000 + ((end[-2] & 0xFU) << 16 | (end[-1] & 0x3FU) << 10 | (code & 0x3FF));
        scanner->text.count -= 3;
    }
    size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    char bytes[4];
    for (size_t i = size; i-- > 1; code >>= 6)
        bytes[i] = (char)(0x80 | (code & 0x3F));
    bytes[0] = (char)(size == 1 ? code : 0xF00U >> size | code);
    keep(scanner, (struct text){bytes, size});
}

static void read_escape(struct scanner *scanner)
{
    static const char letters[] = "\"\\/bfnrtu";
    int byte = peek_byte(scanner);
    const char *letter = byte > 0 ? strchr(letters, byte) : NULL;
    advance(scanner, letter != NULL);
    if (byte == 'u' && (!scanner->forgives_strings || isxdigit(peek_byte(scanner))))
        keep_code(scanner, read_code(scanner));
    else if (byte == 'u')
        keep(scanner, text_of("\\u"));
    else if (letter)
        keep(scanner, (struct text){&"\"\\/\b\f\n\r\t"[letter - letters], 1});
    else if (scanner->forgives_strings)
        keep(scanner, text_of("\\"));
    else
        scanner_expected(scanner, "an escape");
}

/* After a quote in a string that nothing escaped. */
static bool string_goes_on(struct scanner *scanner)
{
    size_t size = scanner->text.count;
    keep(scanner, text_of("\""));
    while (is_space(peek_byte(scanner)))
        keep_next(scanner, 1);
    if (peek_byte(scanner) > 0 && !strchr(",:]}", peek_byte(scanner)))
        return true;
    scanner->text.items[scanner->text.count = size] = '\0';
    return false;
}

/* Up to the first quote, backslash or line break. It tests eight bytes at once: subtracting 1 from
 * each first borrows at the first that is 0. */
static inline const char *after_plain(const char *at, const char *end)
{
    const uint64_t ones = 0x0101010101010101;
    for (uint64_t bytes = 0; end - at >= (ptrdiff_t)sizeof bytes; at += sizeof bytes) {
        memcpy(&bytes, at, sizeof bytes);
        uint64_t borrows = ((bytes ^ ones * '"') - ones) | ((bytes ^ ones * '\\') - ones) |
                           ((bytes ^ ones * '\n') - ones);
        uint64_t found = borrows & ~bytes & ones << 7;
        if (found)
            return at + __builtin_ctzll(found) / 8;
    }
    while (at != end && *at != '"' && *at != '\\' && *at != '\n')
        at++;
    return at;
}

static inline bool ends_value(char byte)
{
    return byte == ',' || byte == ':' || byte == ']' || byte == '}';
}

/* From an opening quote. Returns the closing one, which a byte follows; or NULL if it is not plain.
 */
static inline const char *plain_string_end(const struct scanner *scanner, const char *opening)
{
    const char *quote = after_plain(opening + 1, scanner->end);
    bool is_plain = scanner->end - quote >= 2 && *quote == '"' &&
                    (!scanner->forgives_strings || ends_value(quote[1]));
    return is_plain ? quote : NULL;
}

static inline struct text text_between(const char *opening, const char *closing)
{
    return (struct text){opening + 1, (size_t)(closing - opening - 1)};
}

static void gather_string(struct scanner *scanner)
{
    scanner->text.count = 0;
    advance(scanner, 1);
    while (!scanner->is_cut) {
        int byte = peek_byte(scanner);
        size_t plain = (size_t)(after_plain(scanner->at, scanner->end) - scanner->at);
        if (plain > 0 || (byte == '\n' && scanner->forgives_strings)) {
            keep_next(scanner, MAX(plain, 1));
            continue;
        }
        if (byte != '"' && byte != '\\') {
            scanner_expected(scanner, "the end of the string");
            return;
        }
        advance(scanner, 1);
        if (byte == '\\')
            read_escape(scanner);
        else if (!scanner->forgives_strings || !string_goes_on(scanner))
            return;
    }
}

INLINED bool next_in(struct scanner *scanner, bool is_first, char closing)
{
    if (scanner->is_cut || scanner_take(scanner, closing))
        return false;
    if (!is_first && !scanner_take(scanner, ','))
        scanner_expected(scanner, closing == ']' ? "',' or ']'" : "',' or '}'");
    else if (scanner_peek(scanner) == END_OF_INPUT)
        scanner->is_cut = true;
    return !scanner->is_cut && !scanner_take(scanner, closing);
}

bool scanner_item(struct scanner *scanner, bool is_first)
{
    return next_in(scanner, is_first, ']');
}

/* With what comes before and after it. The value must begin in the same bytes, so that the key
 * outlasts a look at it. */
static inline bool take_plain_key(struct scanner *scanner, bool is_first)
{
    const char *end = scanner->end;
    const char *at = scanner->at;
    if (!is_first && (at == end || *at++ != ','))
        return false;
    at = after_spaces(at, end);
    const char *quote = at != end && *at == '"' ? plain_string_end(scanner, at) : NULL;
    const char *colon = quote ? after_spaces(quote + 1, end) : end;
    if (colon == end || *colon != ':')
        return false;
    const char *value = after_spaces(colon + 1, end);
    if (value == end)
        return false;
    scanner->key = text_between(at, quote);
    scanner->at = value;
    return true;
}

__attribute__((noinline)) static bool gather_key(struct scanner *scanner, bool is_first)
{
    if (!next_in(scanner, is_first, '}'))
        return false;
    if (scanner_peek(scanner) != '"')
        scanner_expected(scanner, "a key in quotes");
    else
        gather_string(scanner);
    scanner->key = built(&scanner->text);
    if (!scanner_take(scanner, ':'))
        scanner_expected(scanner, "':'");
    return !scanner->is_cut;
}

bool scanner_member(struct scanner *scanner, bool is_first)
{
    return take_plain_key(scanner, is_first) || gather_key(scanner, is_first);
}

static inline const char *after_digits(const char *at, const char *end, uint64_t *number)
{
    uint64_t value = *number;
    for (; at != end && (unsigned char)(*at - '0') < 10; at++)
        value = value * 10 + (uint64_t)(*at - '0');
    *number = value;
    return at;
}

INLINED bool take_plain_number(struct scanner *scanner)
{
    const char *end = scanner->end;
    bool is_negative = scanner->at != end && *scanner->at == '-';
    const char *first = scanner->at + is_negative;
    uint64_t digits = 0;
    const char *point = after_digits(first, end, &digits);
    const char *at = point != end && *point == '.' ? after_digits(point + 1, end, &digits) : point;
    size_t decimals = at > point ? (size_t)(at - point - 1) : 0;
    if (point == first || (size_t)(point - first) + decimals > MOST_DIGITS || at == end ||
        !(ends_value(*at) || is_space(*at)))
        return false;
    if (digits > INT64_MAX || (is_negative && digits == 0))
        return false;
    struct scalar *value = &scanner->value;
    value->type = SCALAR_NUMBER;
    value->text = (struct text){scanner->at, (size_t)(at - scanner->at)};
    value->number.decimals = (int8_t)decimals;
    value->number.digits = is_negative ? -(int64_t)digits : (int64_t)digits;
    scanner->at = at;
    return true;
}

static void set_value(struct scanner *scanner, enum scalar_type type, struct text text)
{
    scanner->value.type = type;
    scanner->value.text = text;
    scanner->value.number.decimals = NUMBER_NONE;
}

/* Returns false unless all of `text` is a number. */
static bool parse_number(struct scanner *scanner)
{
    char *end = NULL;
    long double number = strtold(scanner->text.items, &end);
    if (!*end)
        scanner->value.number = (struct number){NUMBER_OTHER, .other = number};
    return !*end;
}

__attribute__((noinline)) static void gather_word(struct scanner *scanner)
{
    uint64_t offset = offset_of(scanner);
    scanner->text.count = 0;
    for (int byte = 0;
         isalnum(byte = peek_byte(scanner)) || byte == '-' || byte == '+' || byte == '.';)
        keep_next(scanner, 1);
    struct text word = built(&scanner->text);
    set_value(scanner, SCALAR_NONE, text_of(""));
    if (word.size == 0 || peek_byte(scanner) == END_OF_INPUT) {
        scanner_expected(scanner, "a value");
        return;
    }
    if (strcmp(word.bytes, "null") == 0)
        return;
    set_value(scanner, SCALAR_NUMBER, word);
    if (strcmp(word.bytes, "true") == 0 || strcmp(word.bytes, "false") == 0)
        scanner->value.number = (struct number){.digits = word.bytes[0] == 't'};
    else if (!parse_number(scanner))
        refuse(scanner, offset, "a value", word);
}

INLINED void read_scalar(struct scanner *scanner, int first_byte)
{
    if (first_byte != '"') {
        if (UNLIKELY(!take_plain_number(scanner)))
            gather_word(scanner);
        return;
    }
    const char *quote = plain_string_end(scanner, scanner->at);
    if (LIKELY(quote)) {
        set_value(scanner, SCALAR_TEXT, text_between(scanner->at, quote));
        scanner->at = quote + 1;
    } else {
        gather_string(scanner);
        set_value(scanner, SCALAR_TEXT, built(&scanner->text));
    }
}

__attribute__((noinline)) static void pass_over_nested(struct scanner *scanner)
{
    bool is_object[MOST_JSON_DEPTH];
    size_t depth = 0;
    do {
        int byte = scanner_peek(scanner);
        bool opens = byte == '{' || byte == '[';
        if (opens && depth == MOST_JSON_DEPTH)
            scanner_expected(scanner, "at most 256 levels, which is the limit");
        if (opens) {
            is_object[depth++] = byte == '{';
            advance(scanner, 1);
        } else {
            read_scalar(scanner, byte);
        }
        for (; depth > 0 && !(is_object[depth - 1] ? scanner_member : scanner_item)(scanner, opens);
             opens = false)
            depth--;
    } while (depth > 0);
}

const struct scalar *scanner_value(struct scanner *scanner)
{
    int byte = scanner_peek(scanner);
    if (LIKELY(byte != '{' && byte != '[')) {
        read_scalar(scanner, byte);
    } else {
        pass_over_nested(scanner);
        set_value(scanner, SCALAR_NONE, text_of(""));
    }
    return &scanner->value;
}

const struct number *scanner_number(struct scanner *scanner)
{
    const struct scalar *value = scanner_value(scanner);
    if (value->type != SCALAR_TEXT || value->text.size == 0)
        return &value->number;
    int first = value->text.bytes[0] | ('a' - 'A');
    if (first >= 'a' && first != 'i' && first != 'n') /* as in "inf" and "nan" */
        return &value->number;
    if (value->text.bytes != scanner->text.items) {
        scanner->text.count = 0;
        keep(scanner, value->text);
    }
    parse_number(scanner);
    return &value->number;
}
