/* SentencePiece and BPE both begin with single characters, and merge the best pair of neighbours
 * until none is left. They differ in which pair is best, and BPE does not merge across words. */
#include "tokenizer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "words.h"

struct piece {
    struct text text;
    double merit; /* of merging it with the next; -Inf if that cannot be done */
};

struct tokenizer {
    const struct vocabulary *vocabulary;
    char *spelling;
    char *pair;
    struct piece *pieces;
    int32_t *tokens;
    size_t count;
};

/* The two lie next to each other in memory. */
static double merit_of(const struct tokenizer *tokenizer, struct text left, struct text right)
{
    const struct vocabulary *vocabulary = tokenizer->vocabulary;
    size_t size = left.size + right.size;
    if (!vocabulary->is_bpe) {
        int32_t token = index_find(&vocabulary->spellings, (struct text){left.bytes, size});
        return token == NO_TOKEN ? -INFINITY : vocabulary->tokens[token].score;
    }
    memcpy(tokenizer->pair, left.bytes, left.size);
    tokenizer->pair[left.size] = ' ';
    memcpy(tokenizer->pair + left.size + 1, right.bytes, right.size);
    int32_t rank = index_find(&vocabulary->merges, (struct text){tokenizer->pair, size + 1});
    return rank == NO_TOKEN ? -INFINITY : -(double)rank;
}

static void rate(struct tokenizer *tokenizer, size_t at, size_t count)
{
    struct piece *piece = &tokenizer->pieces[at];
    piece->merit = at + 1 < count ? merit_of(tokenizer, piece[0].text, piece[1].text) : -INFINITY;
}

/* Returns how many pieces are left. Of equal pairs, the first is merged. */
static size_t merge(struct tokenizer *tokenizer, size_t count)
{
    struct piece *pieces = tokenizer->pieces;
    for (size_t i = 0; i < count; i++)
        rate(tokenizer, i, count);
    while (count > 1) {
        size_t best = 0;
        for (size_t i = 1; i + 1 < count; i++)
            best = pieces[i].merit > pieces[best].merit ? i : best;
        if (pieces[best].merit == -INFINITY)
            break;
        pieces[best].text.size += pieces[best + 1].text.size;
        count--;
        memmove(&pieces[best + 1], &pieces[best + 2], (count - best - 1) * sizeof *pieces);
        rate(tokenizer, best, count);
        if (best > 0)
            rate(tokenizer, best - 1, count);
    }
    return count;
}

static void add_token(struct tokenizer *tokenizer, int32_t token)
{
    if (token != NO_TOKEN)
        tokenizer->tokens[tokenizer->count++] = token;
}

/* SentencePiece has a token for each byte of a character that it lacks. */
static void add_piece(struct tokenizer *tokenizer, struct text piece)
{
    const struct vocabulary *vocabulary = tokenizer->vocabulary;
    int32_t token = index_find(&vocabulary->spellings, piece);
    if (token != NO_TOKEN || vocabulary->is_bpe) {
        add_token(tokenizer, token);
        return;
    }
    for (size_t i = 0; i < piece.size; i++) {
        char name[sizeof "<0xFF>"];
        snprintf(name, sizeof name, "<0x%02X>", (unsigned char)piece.bytes[i]);
        token = index_find(&vocabulary->spellings, text_of(name));
        add_token(tokenizer, token == NO_TOKEN ? vocabulary->unknown : token);
    }
}

static void add_word(struct tokenizer *tokenizer, struct text word)
{
    const struct vocabulary *vocabulary = tokenizer->vocabulary;
    char *end = spell(vocabulary, text_of(vocabulary->adds_space ? " " : ""), tokenizer->spelling);
    end = spell(vocabulary, word, end);

    size_t count = 0;
    struct text rest = {tokenizer->spelling, (size_t)(end - tokenizer->spelling)};
    while (rest.size > 0) {
        struct text before = rest;
        take_character(&rest);
        tokenizer->pieces[count++].text = (struct text){before.bytes, before.size - rest.size};
    }
    count = merge(tokenizer, count);
    for (size_t i = 0; i < count; i++)
        add_piece(tokenizer, tokenizer->pieces[i].text);
}

/* To SentencePiece, all that lies between special tokens is one word. */
static void add_plain_text(struct tokenizer *tokenizer, struct text text)
{
    const struct vocabulary *vocabulary = tokenizer->vocabulary;
    if (!vocabulary->is_bpe && text.size > 0)
        add_word(tokenizer, text);
    while (vocabulary->is_bpe && text.size > 0)
        add_word(tokenizer, take_word(&text, vocabulary->splits_digits));
}

/* The special token that comes first in the text, and the longest of those; or NO_TOKEN. */
static int32_t find_special(const struct vocabulary *vocabulary, struct text text, size_t *start)
{
    int32_t found = NO_TOKEN;
    size_t longest = 0;
    *start = text.size;
    for (size_t token = 0; token < vocabulary->count; token++) {
        struct text spelling = vocabulary->tokens[token].spelling;
        if (!vocabulary->tokens[token].is_special || spelling.size == 0)
            continue;
        for (size_t at = 0; at < *start || (at == *start && spelling.size > longest); at++) {
            if (text_starts_with(text_after(text, at), spelling)) {
                found = (int32_t)token;
                longest = spelling.size;
                *start = at;
            }
        }
    }
    return found;
}

int32_t *tokenize(const struct vocabulary *vocabulary, struct text prompt, size_t *count)
{
    /* Each byte may come with an added space, and BOS and EOS with none. */
    size_t most = (2 * prompt.size + 1) * MOST_SPELLED_BYTES;
    struct tokenizer tokenizer = {
        .vocabulary = vocabulary,
        .spelling = allocate(most, 1),
        .pair = allocate(most, 1),
        .pieces = allocate(most, sizeof(struct piece)),
        .tokens = allocate(most, sizeof(int32_t)),
    };
    add_token(&tokenizer, vocabulary->adds_bos ? vocabulary->bos : NO_TOKEN);
    for (;;) {
        size_t start;
        int32_t special = find_special(vocabulary, prompt, &start);
        add_plain_text(&tokenizer, (struct text){prompt.bytes, start});
        if (special == NO_TOKEN)
            break;
        add_token(&tokenizer, special);
        prompt = text_after(prompt, start + vocabulary->tokens[special].spelling.size);
    }
    add_token(&tokenizer, vocabulary->adds_eos ? vocabulary->eos : NO_TOKEN);

    free(tokenizer.spelling);
    free(tokenizer.pair);
    free(tokenizer.pieces);
    *count = tokenizer.count;
    return tokenizer.tokens;
}
