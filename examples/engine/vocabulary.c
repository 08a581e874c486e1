/* Loads the vocabulary, and converts between text and its spelling there. */
#include "vocabulary.h"

#include <stdlib.h>
#include <string.h>

enum {
    KIND_UNKNOWN = 2,
    KIND_CONTROL = 3,
    KIND_USER_DEFINED = 4,
    KIND_BYTE = 6
};

/* SentencePiece spells a space as U+2581. */
static const struct text SPACE = {"\xE2\x96\x81", 3};

/* A chat model ends its turn with one of these, whichever the file calls EOS. */
static const char *const endings[] = {"<|endoftext|>", "<|im_end|>", "<|eot_id|>", "<|end|>"};

struct index_entry {
    struct text text;
    int32_t place;
};

static int by_text(const void *first, const void *second)
{
    struct text a = ((const struct index_entry *)first)->text;
    struct text b = ((const struct index_entry *)second)->text;
    return a.size == b.size ? memcmp(a.bytes, b.bytes, a.size) : a.size < b.size ? -1 : 1;
}

static struct index index_of(const struct gguf *file, const char *key)
{
    struct index index;
    struct text *texts = gguf_texts(file, key, &index.count);
    index.entries = allocate(index.count, sizeof *index.entries);
    for (size_t i = 0; i < index.count; i++)
        index.entries[i] = (struct index_entry){texts[i], (int32_t)i};
    qsort(index.entries, index.count, sizeof *index.entries, by_text);
    free(texts);
    return index;
}

int32_t index_find(const struct index *index, struct text text)
{
    struct index_entry key = {.text = text};
    const struct index_entry *found =
        bsearch(&key, index->entries, index->count, sizeof key, by_text);
    return found ? found->place : NO_TOKEN;
}

/* BPE spells a byte that prints in Latin-1 as that character, and numbers the rest from U+0100. */
static uint32_t character_of_byte(unsigned char byte)
{
    if (byte <= ' ')
        return 0x100U + byte;
    if (byte >= 0x7F && byte <= 0xA0)
        return 0x121U + byte - 0x7F;
    return byte == 0xAD ? 0x143 : byte;
}

static char byte_of_character(uint32_t character)
{
    if (character < 0x121)
        return (char)(character & 0xFF);
    return (char)(character == 0x143 ? 0xAD : character - 0x121 + 0x7F);
}

char *spell(const struct vocabulary *vocabulary, struct text text, char *out)
{
    for (size_t i = 0; i < text.size; i++) {
        uint32_t character = character_of_byte((unsigned char)text.bytes[i]);
        if (vocabulary->is_bpe && character >= 0x80) {
            *out++ = (char)(0xC0 | character >> 6);
            *out++ = (char)(0x80 | (character & 0x3F));
        } else if (text.bytes[i] == ' ') {
            memcpy(out, SPACE.bytes, SPACE.size);
            out += SPACE.size;
        } else {
            *out++ = text.bytes[i];
        }
    }
    return out;
}

/* The reverse of spell(). Returns a size, which is at most that of the spelling. */
static size_t unspell(bool is_bpe, struct text spelling, char *out)
{
    size_t size = 0;
    while (spelling.size > 0) {
        if (is_bpe) {
            out[size++] = byte_of_character(take_character(&spelling));
        } else if (text_starts_with(spelling, SPACE)) {
            out[size++] = ' ';
            spelling = text_after(spelling, SPACE.size);
        } else {
            out[size++] = spelling.bytes[0];
            spelling = text_after(spelling, 1);
        }
    }
    return size;
}

static struct token token_of(struct text spelling, double kind, bool is_bpe)
{
    char *bytes = text_copy(spelling);
    struct token token = {.spelling = spelling, .bytes = {bytes, spelling.size}};
    if (kind == KIND_CONTROL || kind == KIND_UNKNOWN) {
        token.is_special = true;
        token.bytes.size = 0;
    } else if (kind == KIND_USER_DEFINED) {
        token.is_special = true;
    } else if (kind == KIND_BYTE && text_starts_with(spelling, text_of("<0x"))) {
        bytes[0] = (char)strtol(bytes + strlen("<0x"), NULL, 16);
        token.bytes.size = 1;
    } else {
        token.bytes.size = unspell(is_bpe, spelling, bytes);
    }
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        token.ends_text |= text_is(spelling, endings[i]);
    return token;
}

static void load_tokens(struct vocabulary *vocabulary, const struct gguf *file)
{
    size_t count;
    struct text *spellings = gguf_texts(file, "tokenizer.ggml.tokens", &count);
    double *kinds = gguf_numbers(file, "tokenizer.ggml.token_type", count);
    double *scores = vocabulary->is_bpe ? NULL : gguf_numbers(file, "tokenizer.ggml.scores", count);
    vocabulary->count = count;
    vocabulary->tokens = allocate(count, sizeof *vocabulary->tokens);
    for (size_t i = 0; i < count; i++) {
        vocabulary->tokens[i] = token_of(spellings[i], kinds[i], vocabulary->is_bpe);
        vocabulary->tokens[i].score = scores ? scores[i] : 0;
        if (kinds[i] == KIND_UNKNOWN && vocabulary->unknown == NO_TOKEN)
            vocabulary->unknown = (int32_t)i;
    }
    free(spellings);
    free(kinds);
    free(scores);
}

static int32_t special_token(const struct gguf *file, const char *key, int usual, size_t count)
{
    double token = gguf_number(file, key, usual);
    if (!(token >= 0 && token < (double)count))
        fail("%s: %s is not in the vocabulary", file->path, key);
    return (int32_t)token;
}

struct vocabulary vocabulary_load(const struct gguf *file)
{
    struct text kind = gguf_text(file, "tokenizer.ggml.model", "");
    struct text splitter = gguf_text(file, "tokenizer.ggml.pre", "");
    bool is_bpe = text_is(kind, "gpt2");
    bool splits_digits = text_is(splitter, "smollm");
    if (is_bpe ? !splits_digits && !text_is(splitter, "gpt-2") : !text_is(kind, "llama"))
        fail("%s: the tokenizer is not SentencePiece, GPT-2's or SmolLM's", file->path);

    struct vocabulary vocabulary = {
        .spellings = index_of(file, "tokenizer.ggml.tokens"),
        .merges = is_bpe ? index_of(file, "tokenizer.ggml.merges") : (struct index){0},
        .is_bpe = is_bpe,
        .splits_digits = splits_digits,
        .adds_space = !is_bpe && gguf_number(file, "tokenizer.ggml.add_space_prefix", 1) != 0,
        .adds_bos = gguf_number(file, "tokenizer.ggml.add_bos_token", !is_bpe) != 0,
        .adds_eos = gguf_number(file, "tokenizer.ggml.add_eos_token", 0) != 0,
        .unknown = NO_TOKEN,
    };
    load_tokens(&vocabulary, file);
    vocabulary.bos = special_token(file, "tokenizer.ggml.bos_token_id", 1, vocabulary.count);
    vocabulary.eos = special_token(file, "tokenizer.ggml.eos_token_id", 2, vocabulary.count);
    vocabulary.tokens[vocabulary.eos].ends_text = true;
    return vocabulary;
}

void vocabulary_free(struct vocabulary *vocabulary)
{
    for (size_t i = 0; i < vocabulary->count; i++)
        free((void *)vocabulary->tokens[i].bytes.bytes);
    free(vocabulary->tokens);
    free(vocabulary->spellings.entries);
    free(vocabulary->merges.entries);
}
