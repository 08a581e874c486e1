/* Turns a prompt into tokens, as llama.cpp does. */
#ifndef ENGINE_TOKENIZER_H
#define ENGINE_TOKENIZER_H

#include "vocabulary.h"

/* The result is to be freed. */
int32_t *tokenize(const struct vocabulary *vocabulary, struct text prompt, size_t *count);

#endif
