/* A model's tokens: how each is spelled in the file, and the bytes that it stands for. */
#ifndef ENGINE_VOCABULARY_H
#define ENGINE_VOCABULARY_H

#include "gguf.h"

enum {
    NO_TOKEN = -1,
    MOST_SPELLED_BYTES = 3 /* that one byte of text can become */
};

struct token {
    struct text spelling;
    struct text bytes; /* what it prints, which may be part of a character */
    double score;      /* SentencePiece merges the highest first */
    bool is_special;   /* such as <s>: it is found in a prompt as it stands */
    bool ends_text;
};

/* Finds the place of a text in a list. */
struct index {
    struct index_entry *entries;
    size_t count;
};

struct vocabulary {
    struct token *tokens;
    size_t count;
    struct index spellings;
    struct index merges; /* for BPE: "left right", the earliest first */
    bool is_bpe;         /* byte-level, as in GPT-2; else SentencePiece */
    bool splits_digits;
    bool adds_space;
    bool adds_bos;
    bool adds_eos;
    int32_t bos;
    int32_t eos;
    int32_t unknown; /* or NO_TOKEN */
};

struct vocabulary vocabulary_load(const struct gguf *file);
void vocabulary_free(struct vocabulary *vocabulary);

/* NO_TOKEN if it is not there. */
int32_t index_find(const struct index *index, struct text text);

/* Writes text as tokens are spelled, and returns the end of what it wrote. */
char *spell(const struct vocabulary *vocabulary, struct text text, char *out);

#endif
