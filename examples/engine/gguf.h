/* Reads a GGUF file of f32 and f16 tensors. Whatever is wrong with it ends in fail(). */
#ifndef ENGINE_GGUF_H
#define ENGINE_GGUF_H

#include "support.h"

struct weight {
    char name[64];
    bool is_f16;
    size_t rows; /* 1 for a vector */
    size_t columns;
    uint64_t offset;
    const void *data;
};

/* Texts and weights point into the mapped file, and last until it is closed. */
struct gguf {
    const char *path;
    struct text content;
    struct gguf_entry *entries;
    size_t entry_count;
    struct weight *weights;
    size_t weight_count;
};

struct gguf gguf_open(const char *path);
void gguf_close(struct gguf *file);

/* Each gives `otherwise` if the key is missing. Booleans are numbers. */
double gguf_number(const struct gguf *file, const char *key, double otherwise);
struct text gguf_text(const struct gguf *file, const char *key, const char *otherwise);

/* From 1 to INT32_MAX. With an `otherwise` of 0, the key must be there. */
size_t gguf_size(const struct gguf *file, const char *key, size_t otherwise);

/* Arrays that must be there, to be freed. */
struct text *gguf_texts(const struct gguf *file, const char *key, size_t *count);
double *gguf_numbers(const struct gguf *file, const char *key, size_t count);

/* NULL if there is none. */
const struct weight *gguf_weight(const struct gguf *file, const char *name);

static inline size_t weight_row_bytes(const struct weight *weight)
{
    return weight->columns * (weight->is_f16 ? sizeof(uint16_t) : sizeof(float));
}

#endif
