/* What all parts of the engine use: giving up, memory, and text that need not end in NUL. */
#ifndef ENGINE_SUPPORT_H
#define ENGINE_SUPPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Prints one line and exits with status 2. */
__attribute__((format(printf, 1, 2))) _Noreturn void fail(const char *format, ...);

/* Zeroed, and never NULL. */
void *allocate(size_t count, size_t size);

struct text {
    const char *bytes;
    size_t size;
};

struct text text_of(const char *string);
struct text text_after(struct text text, size_t count);
bool text_is(struct text text, const char *string);
bool text_starts_with(struct text text, struct text start);

/* A copy that ends in NUL, to be freed. */
char *text_copy(struct text text);

/* Removes the first character of a text that is not empty. A byte that begins no whole UTF-8
 * character is taken alone, as U+FFFD. */
uint32_t take_character(struct text *text);

#endif
