/* The JSON scanner. */
#include "tool/trace/import/scanner.h"

#include <ctype.h>
#include <inttypes.h>

#include "tool/base/unicode.h"

static int peek_byte(struct scanner *scanner)
{
    if (UNLIKELY(scanner->rest.size == 0))
        scanner->rest = scanner->source.next(scanner->source.state);
    return scanner->rest.size ? (unsigned char)scanner->rest.bytes[0] : END_OF_INPUT;
}

static void advance(struct scanner *scanner, size_t size)
{
    scanner->rest = text_after(scanner->rest, size);
    scanner->offset += size;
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
    keep(scanner, text_prefix(scanner->rest, size));
    advance(scanner, size);
}

int scanner_peek(struct scanner *scanner)
{
    while (is_space(peek_byte(scanner)))
        advance(scanner, 1);
    return peek_byte(scanner);
}

bool scanner_take(struct scanner *scanner, char byte)
{
    bool is_there = scanner_peek(scanner) == (unsigned char)byte;
    advance(scanner, is_there);
    return is_there;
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
        refuse(scanner, scanner->offset, what, scanner->rest);
    scanner->is_cut = true;
}

static uint32_t read_code(struct scanner *scanner)
{
    char digits[5] = "";
    for (int i = 0; i < 4 && !scanner->is_cut; i++) {
        if (!isxdigit(peek_byte(scanner))) {
            scanner_expected(scanner, "four hexadecimal digits");
        } else {
            digits[i] = scanner->rest.bytes[0];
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

static void read_string(struct scanner *scanner)
{
    scanner->text.count = 0;
    advance(scanner, 1);
    while (!scanner->is_cut) {
        int byte = peek_byte(scanner);
        const unsigned char *rest = (const unsigned char *)scanner->rest.bytes;
        size_t plain = 0;
        while (plain < scanner->rest.size && rest[plain] != '"' && rest[plain] != '\\' &&
               rest[plain] != '\n')
            plain++;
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

static bool next_in(struct scanner *scanner, bool is_first, char closing)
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

bool scanner_member(struct scanner *scanner, bool is_first)
{
    if (!next_in(scanner, is_first, '}'))
        return false;
    if (scanner_peek(scanner) != '"')
        scanner_expected(scanner, "a key in quotes");
    else
        read_string(scanner);
    if (!scanner_take(scanner, ':'))
        scanner_expected(scanner, "':'");
    return !scanner->is_cut;
}

static struct scalar read_word(struct scanner *scanner)
{
    uint64_t offset = scanner->offset;
    scanner->text.count = 0;
    for (int byte = 0;
         isalnum(byte = peek_byte(scanner)) || byte == '-' || byte == '+' || byte == '.';)
        keep_next(scanner, 1);
    struct scalar scalar = {SCALAR_NUMBER, built(&scanner->text)};
    if (scalar.text.size == 0 || peek_byte(scanner) == END_OF_INPUT) {
        scanner_expected(scanner, "a value");
        return (struct scalar){0};
    }
    char *end = NULL;
    scalar.number = strtold(scalar.text.bytes, &end);
    if (*end && strcmp(scalar.text.bytes, "null") == 0)
        return (struct scalar){0};
    if (*end && strcmp(scalar.text.bytes, "true") == 0)
        scalar.number = 1;
    else if (*end && strcmp(scalar.text.bytes, "false") != 0)
        refuse(scanner, offset, "a value", scalar.text);
    return scalar;
}

static struct scalar read_scalar(struct scanner *scanner)
{
    if (scanner_peek(scanner) != '"')
        return read_word(scanner);
    read_string(scanner);
    return (struct scalar){SCALAR_TEXT, built(&scanner->text)};
}

struct scalar scanner_value(struct scanner *scanner)
{
    bool is_object[MOST_JSON_DEPTH];
    size_t depth = 0;
    do {
        int byte = scanner_peek(scanner);
        bool opens = byte == '{' || byte == '[';
        if (!opens && depth == 0)
            return read_scalar(scanner);
        if (opens && depth == MOST_JSON_DEPTH)
            scanner_expected(scanner, "at most 256 levels, which is the limit");
        if (opens) {
            is_object[depth++] = byte == '{';
            advance(scanner, 1);
        } else {
            read_scalar(scanner);
        }
        for (; depth > 0 && !(is_object[depth - 1] ? scanner_member : scanner_item)(scanner, opens);
             opens = false)
            depth--;
    } while (depth > 0);
    return (struct scalar){0};
}
