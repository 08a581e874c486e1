/* Reads a model's shape and vocabulary from its file, since nothing in a runner can be asked. */
#include "target/probes/ollama/model.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "target/probes/ggml/model_file.h"
#include "target/probes/ollama/names.h"
#include "target/recorder/recorder.h"

/* The entry PREFIX.NAME, if it has that type; or UNKNOWN. */
static int64_t find_key(const struct gguf_file *file, const char *prefix, const char *name,
                        unsigned type)
{
    char sought[128];
    snprintf(sought, sizeof sought, "%s.%s", prefix, name);
    for (int64_t key = 0; key < gguf.get_n_kv(file); key++) {
        if (strcmp(gguf.get_key(file, key), sought) == 0 && gguf.get_kv_type(file, key) == type)
            return key;
    }
    return UNKNOWN;
}

static int64_t number_in_file(const struct gguf_file *file, const char *prefix, const char *name)
{
    uint32_t number = 0;
    int64_t key = find_key(file, prefix, name, GGUF_U32);
    if (key < 0)
        return UNKNOWN;
    memcpy(&number, gguf.get_val_data(file, key), sizeof number);
    return number;
}

static const char *text_in_file(const struct gguf_file *file, const char *prefix, const char *name)
{
    int64_t key = find_key(file, prefix, name, GGUF_STRING);
    return key < 0 ? "" : gguf.get_val_str(file, key);
}

static void read_vocabulary(struct runner_model *model, struct gguf_file *file)
{
    model->end_token = number_in_file(file, "tokenizer.ggml", "eos_token_id");
    model->has_byte_alphabet = strcmp(text_in_file(file, "tokenizer.ggml", "model"), "gpt2") == 0;
    model->tokens_key = find_key(file, "tokenizer.ggml", "tokens", GGUF_ARRAY);
    if (model->tokens_key >= 0 && gguf.get_arr_type(file, model->tokens_key) == GGUF_STRING &&
        !model->is_embedding)
        model->file = file;
    else
        gguf.free(file);
}

struct runner_model runner_model_describe(const void *neighbour, const char *path,
                                          int64_t vocabulary)
{
    OWN_WORK();
    char name[OLLAMA_NAME_SIZE];
    struct runner_model model = {.end_token = UNKNOWN};
    struct gguf_file *file = gguf_open(neighbour, path);
    struct encoder_outline weights = file ? model_file_weights(file) : (struct encoder_outline){0};
    sonde_model_info info = {
        .size = sizeof info,
        .vocabulary = vocabulary,
        .quantization = weights.type,
        .runtime = OLLAMA_RUNTIME,
        .path = path,
        .parameters = weights.parameters,
        .bytes = weights.bytes,
    };
    if (file) {
        info.name = text_in_file(file, "general", "name");
        info.architecture = text_in_file(file, "general", "architecture");
        info.layers = number_in_file(file, info.architecture, "block_count");
        info.hidden = number_in_file(file, info.architecture, "embedding_length");
        info.heads = number_in_file(file, info.architecture, "attention.head_count");
        model.is_embedding = number_in_file(file, info.architecture, "pooling_type") > 0;
        info.role = model.is_embedding ? SONDE_ROLE_EMBEDDING : SONDE_ROLE_MAIN;
    }
    if (ollama_name_model(path, name, sizeof name))
        info.name = name;
    model.described = sonde_model_new(&info);
    if (file) {
        model_file_describe(neighbour, path, recorder_model_id(model.described));
        read_vocabulary(&model, file);
    }
    return model;
}

/* GPT-2 writes the bytes that are not printable as the characters from U+0100 on, in order. */
static int byte_of_letter(unsigned letter)
{
    enum {
        FIRST = 0x100,
        UP_TO_SPACE = 0x21,
        FROM_DELETE = 0x22, /* 0x7F to 0xA0 */
        SOFT_HYPHEN = 0xAD
    };
    if (letter < FIRST)
        return (int)letter;
    letter -= FIRST;
    return letter < UP_TO_SPACE                  ? (int)letter
           : letter < UP_TO_SPACE + FROM_DELETE  ? (int)(letter - UP_TO_SPACE + 0x7F)
           : letter == UP_TO_SPACE + FROM_DELETE ? SOFT_HYPHEN
                                                 : UNKNOWN;
}

static size_t from_byte_alphabet(const char *piece, char *out, size_t capacity)
{
    size_t size = 0;
    for (const unsigned char *at = (const unsigned char *)piece; *at && size < capacity; at++) {
        bool is_pair = (at[0] & 0xE0) == 0xC0 && at[1];
        int byte = is_pair ? byte_of_letter((at[0] & 0x1FU) << 6 | (at[1] & 0x3FU)) : UNKNOWN;
        out[size++] = (char)(byte >= 0 ? byte : *at);
        at += byte >= 0;
    }
    return size;
}

static size_t from_sentence_piece(const char *piece, char *out, size_t capacity)
{
    static const char space[] = "▁";
    if (strlen(piece) == strlen("<0x0A>") && starts_with(piece, "<0x") &&
        isxdigit((unsigned char)piece[3]) && isxdigit((unsigned char)piece[4])) {
        out[0] = (char)strtol(piece + 1, NULL, 16);
        return 1;
    }
    size_t size = 0;
    for (const char *at = piece; *at && size < capacity;) {
        bool is_space = starts_with(at, space);
        out[size++] = (char)(is_space ? ' ' : *at);
        at += is_space ? strlen(space) : 1;
    }
    return size;
}

void runner_model_tell_text(const struct runner_model *model, sonde_request *request, int32_t token)
{
    char text[EVENT_MAX_TEXT];
    if (!model->file || (size_t)token >= gguf.get_arr_n(model->file, model->tokens_key))
        return;
    const char *piece = gguf.get_arr_str(model->file, model->tokens_key, (size_t)token);
    sonde_decoded(request, token, text,
                  (model->has_byte_alphabet ? from_byte_alphabet
                                            : from_sentence_piece)(piece, text, sizeof text));
}
