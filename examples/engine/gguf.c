/* GGUF is a header, keys with values, descriptions of tensors, padding, and the tensors' data.
 * It is little-endian, as the processor is taken to be. Every read goes through take(). */
#include "gguf.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum type {
    TYPE_U8,
    TYPE_I8,
    TYPE_U16,
    TYPE_I16,
    TYPE_U32,
    TYPE_I32,
    TYPE_F32,
    TYPE_BOOL,
    TYPE_TEXT,
    TYPE_ARRAY,
    TYPE_U64,
    TYPE_I64,
    TYPE_F64
};

enum {
    TENSOR_F32 = 0,
    TENSOR_F16 = 1,
    DEFAULT_ALIGNMENT = 32
};

/* For a text, the size of its length. */
static const size_t type_sizes[] = {1, 1, 2, 2, 4, 4, 4, 1, 8, 0, 8, 8, 8};

struct cursor {
    const char *path;
    struct text rest;
};

/* A single value is an array of one. */
struct gguf_entry {
    struct text key;
    enum type type;
    size_t count;
    struct cursor values;
};

static void expect(const struct cursor *at, uint64_t count, size_t size)
{
    if (count > at->rest.size / size)
        fail("%s is cut short or damaged; get the model again", at->path);
}

static struct text take(struct cursor *at, uint64_t count, size_t size)
{
    expect(at, count, size);
    struct text taken = {at->rest.bytes, count * size};
    at->rest = text_after(at->rest, taken.size);
    return taken;
}

static uint64_t take_unsigned(struct cursor *at, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, take(at, 1, size).bytes, size);
    return value;
}

static struct text take_text(struct cursor *at)
{
    return take(at, take_unsigned(at, 8), 1);
}

static double take_number(struct cursor *at, enum type type)
{
    union {
        uint64_t bits;
        int8_t i8;
        int16_t i16;
        int32_t i32;
        int64_t i64;
        float f32;
        double f64;
    } value = {take_unsigned(at, type_sizes[type])};
    switch (type) {
    case TYPE_I8:
        return value.i8;
    case TYPE_I16:
        return value.i16;
    case TYPE_I32:
        return value.i32;
    case TYPE_I64:
        return (double)value.i64;
    case TYPE_F32:
        return value.f32;
    case TYPE_F64:
        return value.f64;
    default:
        return (double)value.bits;
    }
}

static struct gguf_entry take_entry(struct cursor *at)
{
    struct text key = take_text(at);
    uint64_t type = take_unsigned(at, 4);
    uint64_t count = 1;
    if (type == TYPE_ARRAY) {
        type = take_unsigned(at, 4);
        count = take_unsigned(at, 8);
    }
    if (type >= COUNT_OF(type_sizes) || type == TYPE_ARRAY)
        fail("%s is damaged: a key has an unknown type; get the model again", at->path);

    struct gguf_entry entry = {key, (enum type)type, count, *at};
    if (type != TYPE_TEXT)
        take(at, count, type_sizes[type]);
    for (uint64_t i = 0; type == TYPE_TEXT && i < count; i++)
        take_text(at);
    return entry;
}

static struct weight take_weight(struct cursor *at)
{
    struct weight weight = {0};
    struct text name = take_text(at);
    uint64_t rank = take_unsigned(at, 4);
    if (name.size >= sizeof weight.name || rank < 1 || rank > 2)
        fail("%s is damaged, or holds a tensor that no Llama has", at->path);
    memcpy(weight.name, name.bytes, name.size);
    weight.columns = take_unsigned(at, 8);
    weight.rows = rank == 2 ? take_unsigned(at, 8) : 1;

    uint64_t type = take_unsigned(at, 4);
    if (type != TENSOR_F32 && type != TENSOR_F16)
        fail("%s: %s is quantised or bf16; use an f32 or f16 model", at->path, weight.name);
    weight.is_f16 = type == TENSOR_F16;
    weight.offset = take_unsigned(at, 8);
    return weight;
}

static void find_data(struct weight *weight, struct cursor data)
{
    take(&data, weight->offset, 1);
    expect(&data, weight->columns, sizeof(uint16_t)); /* so that a row's size cannot overflow */
    if (weight->columns == 0 || (uintptr_t)data.rest.bytes % sizeof(float) != 0)
        fail("%s is damaged: %s is empty or misaligned", data.path, weight->name);
    weight->data = take(&data, weight->rows, weight_row_bytes(weight)).bytes;
}

static struct text map_file(const char *path)
{
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_NONBLOCK);
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        fail("cannot open %s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode) || status.st_size == 0)
        fail("%s is not a GGUF file", path);
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        fail("cannot map %s: %s", path, strerror(errno));
    close(descriptor);
    return (struct text){bytes, (size_t)status.st_size};
}

struct gguf gguf_open(const char *path)
{
    struct gguf file = {.path = path, .content = map_file(path)};
    if (!text_starts_with(file.content, text_of("GGUF")))
        fail("%s is not a GGUF file", path);
    struct cursor at = {path, text_after(file.content, strlen("GGUF"))};
    uint64_t version = take_unsigned(&at, 4);
    if (version != 2 && version != 3)
        fail("%s is GGUF version %u; only 2 and 3 can be read", path, (unsigned)version);
    file.weight_count = take_unsigned(&at, 8);
    file.entry_count = take_unsigned(&at, 8);

    /* Each begins with a text, which bounds what a false count can make us allocate. */
    expect(&at, file.entry_count, type_sizes[TYPE_TEXT]);
    expect(&at, file.weight_count, type_sizes[TYPE_TEXT]);
    file.entries = allocate(file.entry_count, sizeof *file.entries);
    file.weights = allocate(file.weight_count, sizeof *file.weights);
    for (size_t i = 0; i < file.entry_count; i++)
        file.entries[i] = take_entry(&at);
    for (size_t i = 0; i < file.weight_count; i++)
        file.weights[i] = take_weight(&at);

    size_t alignment = gguf_size(&file, "general.alignment", DEFAULT_ALIGNMENT);
    size_t position = file.content.size - at.rest.size;
    take(&at, (alignment - position % alignment) % alignment, 1);
    for (size_t i = 0; i < file.weight_count; i++)
        find_data(&file.weights[i], at);
    return file;
}

void gguf_close(struct gguf *file)
{
    munmap((void *)file->content.bytes, file->content.size);
    free(file->entries);
    free(file->weights);
}

/* One with a count of 0 if the key is missing. */
static struct gguf_entry find_entry(const struct gguf *file, const char *key, bool is_text)
{
    for (size_t i = 0; i < file->entry_count; i++) {
        if (!text_is(file->entries[i].key, key))
            continue;
        if ((file->entries[i].type == TYPE_TEXT) != is_text)
            fail("%s: %s should be %s", file->path, key, is_text ? "text" : "a number");
        return file->entries[i];
    }
    return (struct gguf_entry){0};
}

double gguf_number(const struct gguf *file, const char *key, double otherwise)
{
    struct gguf_entry entry = find_entry(file, key, false);
    return entry.count > 0 ? take_number(&entry.values, entry.type) : otherwise;
}

struct text gguf_text(const struct gguf *file, const char *key, const char *otherwise)
{
    struct gguf_entry entry = find_entry(file, key, true);
    return entry.count > 0 ? take_text(&entry.values) : text_of(otherwise);
}

size_t gguf_size(const struct gguf *file, const char *key, size_t otherwise)
{
    double value = gguf_number(file, key, (double)otherwise);
    if (!(value >= 1 && value <= INT32_MAX))
        fail("%s: %s is missing or out of range", file->path, key);
    return (size_t)value;
}

struct text *gguf_texts(const struct gguf *file, const char *key, size_t *count)
{
    struct gguf_entry entry = find_entry(file, key, true);
    if (entry.count == 0 || entry.count > INT32_MAX)
        fail("%s: %s is missing or too long", file->path, key);
    struct text *texts = allocate(entry.count, sizeof *texts);
    for (size_t i = 0; i < entry.count; i++)
        texts[i] = take_text(&entry.values);
    *count = entry.count;
    return texts;
}

double *gguf_numbers(const struct gguf *file, const char *key, size_t count)
{
    struct gguf_entry entry = find_entry(file, key, false);
    if (entry.count != count)
        fail("%s: %s has %zu items, not %zu", file->path, key, entry.count, count);
    double *numbers = allocate(count, sizeof *numbers);
    for (size_t i = 0; i < count; i++)
        numbers[i] = take_number(&entry.values, entry.type);
    return numbers;
}

const struct weight *gguf_weight(const struct gguf *file, const char *name)
{
    for (size_t i = 0; i < file->weight_count; i++) {
        if (strcmp(file->weights[i].name, name) == 0)
            return &file->weights[i];
    }
    return NULL;
}
