/* Reads the index of a GGUF file. The program has loaded that file, so it is well formed. */
#include "tool/verify/weight_files.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/model_parts.h"

enum {
    GGUF_MAGIC = 0x46554747,
    GGUF_STRING = 8,
    GGUF_ARRAY = 9,
    DEFAULT_ALIGNMENT = 32,
    LONGEST_NAME = 256
};

/* 0 past the end. */
static uint64_t read_number(FILE *file, size_t size)
{
    uint64_t number = 0;
    return fread(&number, size, 1, file) == 1 ? number : 0;
}

/* A long one loses its end. */
static struct text read_string(FILE *file, char out[LONGEST_NAME])
{
    uint64_t size = read_number(file, sizeof size);
    size_t taken = fread(out, 1, MIN(size, LONGEST_NAME), file);
    if (size > taken)
        fseeko(file, (off_t)MIN(size - taken, INT32_MAX), SEEK_CUR);
    return (struct text){out, taken};
}

/* Returns it, if it is one number. */
static uint64_t read_value(FILE *file, uint64_t type)
{
    static const uint8_t sizes[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
    uint64_t count = 1, last = 0;
    if (type == GGUF_ARRAY) {
        type = read_number(file, sizeof(uint32_t));
        count = read_number(file, sizeof count);
    }
    for (char string[LONGEST_NAME];
         count > 0 && type < COUNT_OF(sizes) && type != GGUF_ARRAY && !feof(file); count--)
        last =
            type == GGUF_STRING ? read_string(file, string).size : read_number(file, sizes[type]);
    return last;
}

static void read_index(struct weight_files *files, FILE *file)
{
    char name[LONGEST_NAME];
    uint64_t magic = read_number(file, sizeof(uint32_t));
    uint64_t version = read_number(file, sizeof(uint32_t));
    if (magic != GGUF_MAGIC || version < 2)
        return;
    uint64_t weights = read_number(file, sizeof weights), keys = read_number(file, sizeof keys);
    uint64_t alignment = DEFAULT_ALIGNMENT;
    for (; keys > 0 && !feof(file); keys--) {
        bool is_alignment = text_equal(read_string(file, name), text_of("general.alignment"));
        uint64_t value = read_value(file, read_number(file, sizeof(uint32_t)));
        alignment = is_alignment && value > 0 ? value : alignment;
    }
    size_t first = files->weights.count;
    for (; weights > 0 && !feof(file); weights--) {
        uint32_t number = map_number(&files->names, read_string(file, name));
        struct stored_weight weight = {fileno(file), .values = 1};
        for (uint64_t rank = read_number(file, sizeof(uint32_t)); rank > 0 && !feof(file); rank--)
            weight.values *= read_number(file, sizeof(uint64_t));
        weight.type = (uint32_t)read_number(file, sizeof weight.type);
        weight.offset = read_number(file, sizeof weight.offset);
        if (number == files->weights.count)
            *vector_push(&files->weights) = weight;
    }
    uint64_t start = ((uint64_t)ftello(file) + alignment - 1) / alignment * alignment;
    for (size_t i = first; i < files->weights.count; i++)
        files->weights.items[i].offset += start;
}

static void close_file(void *file)
{
    fclose(file);
}

struct weight_files weight_files_open(const char *path, uint64_t unix_ns)
{
    struct weight_files files = {0};
    char part[PATH_MAX];
    for (int number = 1; model_file_part(path, number, part); number++) {
        struct stat status;
        bool is_as_loaded =
            stat(part, &status) == 0 && S_ISREG(status.st_mode) &&
            (uint64_t)status.st_ctim.tv_sec * 1000000000 + (uint64_t)status.st_ctim.tv_nsec <=
                unix_ns;
        FILE *file = is_as_loaded ? fopen(part, "rbe") : NULL;
        if (!file)
            continue;
        defer(close_file, file);
        read_index(&files, file);
    }
    return files;
}

bool weight_files_read(const struct weight_files *files, const struct tensor *weight,
                       uint64_t offset, size_t size, void *out)
{
    int64_t number = weight->flags & TENSOR_WEIGHT || is_copy(weight)
                         ? map_find(&files->names, original_name(weight))
                         : -1;
    const struct stored_weight *stored = number < 0 ? NULL : &files->weights.items[number];
    return stored && stored->type == weight->type_number && is_contiguous(weight) &&
           stored->values == (uint64_t)(weight->shape[0] * rows_of(weight)) &&
           pread(stored->file, out, size, (off_t)(stored->offset + offset)) == (ssize_t)size;
}
