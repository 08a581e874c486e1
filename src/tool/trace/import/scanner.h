/* Reads JSON as profilers write it, a value at a time.
 *
 * Jansson refuses what they do: bytes that are not UTF-8, bare NaN, a comma before a bracket, and
 * names that were never escaped. It would also round a time in microseconds since 1970. */
#ifndef TOOL_TRACE_IMPORT_SCANNER_H
#define TOOL_TRACE_IMPORT_SCANNER_H

#include "tool/base/vector.h"
#include "tool/trace/import/number.h"
#include "tool/trace/import/source.h"

enum {
    END_OF_INPUT = -1,
    MOST_JSON_DEPTH = 256,
    LONGEST_JSON_TEXT = 1 << 16 /* the rest of a string is passed over */
};

enum scalar_type {
    SCALAR_NONE,   /* null, or a list or an object, which was passed over */
    SCALAR_NUMBER, /* true and false too */
    SCALAR_TEXT
};

struct scalar {
    enum scalar_type type;
    struct text text;
    struct number number; /* of a text, only after scanner_number() */
};

struct scanner {
    struct source source;
    const char *path;
    bool is_compressed;
    bool forgives_strings; /* stray quotes, backslashes and control characters in them */
    bool is_cut;           /* the input ended where more was due; nothing fails after that */
    const char *at;        /* in the source's latest bytes */
    const char *end;
    uint64_t end_offset;
    struct text key; /* of the last member; valid until its value is read */
    struct scalar value;
    string_builder text; /* a key, string or number that could not stay in the source's bytes */
};

int scanner_peek_slowly(struct scanner *scanner);

/* The next byte that is not white space. */
static inline int scanner_peek(struct scanner *scanner)
{
    bool is_there = scanner->at != scanner->end && (unsigned char)*scanner->at > ' ';
    return LIKELY(is_there) ? (unsigned char)*scanner->at : scanner_peek_slowly(scanner);
}

/* Moves past that byte, if it is this one. */
static inline bool scanner_take(struct scanner *scanner, char byte)
{
    if (scanner_peek(scanner) != (unsigned char)byte)
        return false;
    scanner->at++;
    return true;
}

/* For loops over a list or an object whose bracket was taken. False after its end, or a cut. */
bool scanner_item(struct scanner *scanner, bool is_first);
bool scanner_member(struct scanner *scanner, bool is_first); /* sets `key` */

#define scanner_items(scanner) for (size_t item_ = 0; scanner_item(scanner, item_ == 0); item_++)
#define scanner_members(scanner) \
    for (bool first_ = true; scanner_member(scanner, first_); first_ = false)

/* Valid until the next call. */
const struct scalar *scanner_value(struct scanner *scanner);

/* Reads a value as a number, even if it is in quotes. The scalar stays in `value`. */
const struct number *scanner_number(struct scanner *scanner);

/* Fails with the byte's offset, unless the input has ended. */
void scanner_expected(struct scanner *scanner, const char *what);

#endif
