/* Growing arrays. A zeroed one is empty; new items are zeroed; growing moves the items.
 *
 * So keep an item's index, never a pointer to it, and in `*vector_push(v) = f()` f must not grow v.
 */
#ifndef TOOL_BASE_VECTOR_H
#define TOOL_BASE_VECTOR_H

#include <stdlib.h>

#include "tool/base/job.h"

#define VECTOR(type)     \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

/* Returns the items, of which there are now `count`. */
void *vector_grow(void *items, size_t *old_count, size_t *capacity, size_t count, size_t item_size);

/* A pointer to the item at `index`, growing the vector to hold it. */
#define vector_at(vector, index)                                                              \
    ({                                                                                        \
        __auto_type vector_ = (vector);                                                       \
        size_t index_ = (index);                                                              \
        if (UNLIKELY(index_ >= vector_->count))                                               \
            vector_->items = vector_grow(vector_->items, &vector_->count, &vector_->capacity, \
                                         index_ + 1, sizeof(__typeof__(*vector_->items)));    \
        &vector_->items[index_];                                                              \
    })

/* A pointer to a new last item. */
#define vector_push(vector) vector_at(vector, (vector)->count)

#define vector_each(item, vector)                              \
    for (__typeof__(*(vector)->items) *item = (vector)->items; \
         item && item < (vector)->items + (vector)->count; item++)

#define vector_sort(vector, compare)                                                              \
    ((vector)->count > 1                                                                          \
         ? qsort((vector)->items, (vector)->count, sizeof(__typeof__(*(vector)->items)), compare) \
         : (void)0)

/* For comparison functions: -1, 0 or 1. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* The first of several such orders that is not 0. */
static inline int first_order(const int *orders, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (orders[i])
            return orders[i];
    }
    return 0;
}

/* A string under construction; always followed by a NUL once anything was added. */
typedef VECTOR(char) string_builder;

void append(string_builder *builder, struct text text);
PRINTF_LIKE(2) void append_format(string_builder *builder, const char *format, ...);

static inline struct text built(const string_builder *builder)
{
    return (struct text){builder->count ? builder->items : "", builder->count};
}

#endif
