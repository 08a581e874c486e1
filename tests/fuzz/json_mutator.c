/* Mutates the JSON in an input, and leaves it JSON. */
#include "fuzz.h"

/* clang-format off */
static const char *const odd_values[] = {
    "null", "true", "false", "0", "1", "-1", "2", "32", "0.5", "-0.0", "1e-320", "1e308", "-1e308",
    "2147483647", "2147483648", "4294967296", "9223372036854775807", "-9223372036854775808",
    "\"\"", "\"1\"", "\"\\u0000\"", "\"%s%n\"", "[]", "[null]", "[[]]", "[1,\"\"]", "{}", "{\"\":{}}"};
/* clang-format on */

/* Up to the comma or the bracket that ends it. */
static size_t value_size(struct text rest)
{
    size_t size = 0;
    bool is_quoted = false;
    for (int depth = 0; size < rest.size; size++) {
        char letter = rest.bytes[size];
        is_quoted ^= letter == '"';
        if (is_quoted) {
            size += letter == '\\';
            continue;
        }
        depth += (letter == '[' || letter == '{') - (letter == ']' || letter == '}');
        if (depth < 0 || (depth == 0 && letter == ','))
            break;
    }
    return MIN(size, rest.size);
}

/* That of a member, or the first of an array. Empty if none begins after the place drawn. */
static struct text some_value(struct text input, unsigned *seed)
{
    size_t at = (size_t)rand_r(seed) % input.size;
    while (at + 1 < input.size && input.bytes[at] != ':' && input.bytes[at] != '[')
        at++;
    struct text rest = text_after(input, at + 1);
    return text_prefix(rest, value_size(rest));
}

size_t fuzz_mutate_json(uint8_t *bytes, size_t size, size_t capacity, unsigned seed)
{
    if (size == 0 || rand_r(&seed) % 2)
        return LLVMFuzzerMutate(bytes, size, capacity);
    struct text input = {(const char *)bytes, size};
    struct text old = some_value(input, &seed);
    struct text new = rand_r(&seed) % 2
                          ? some_value(input, &seed)
                          : text_of(odd_values[(size_t)rand_r(&seed) % COUNT_OF(odd_values)]);
    char copy[1024];
    if (old.size == 0 || new.size > sizeof copy || size - old.size + new.size > capacity)
        return LLVMFuzzerMutate(bytes, size, capacity);
    size_t start = (size_t)(old.bytes - input.bytes);
    memcpy(copy, new.bytes, new.size);
    memmove(bytes + start + new.size, bytes + start + old.size, size - start - old.size);
    memcpy(bytes + start, copy, new.size);
    return size - old.size + new.size;
}
