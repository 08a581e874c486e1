/* Reads a model's file again, since backends repack the weights that they load. */
#include "target/probes/ggml/model_file.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/hash.h"
#include "core/model_parts.h"
#include "core/tensor/accumulator.h"
#include "target/probes/ggml/ggml.h"
#include "target/probes/ggml/gguf.h"
#include "target/probes/interpose/hook.h"
#include "target/probes/interpose/library.h"
#include "target/recorder/recorder.h"

enum {
    LONGEST_VALUE = 80,
    VALUES_AT_ONCE = 4096 /* whole blocks of any type */
};

static const uint8_t value_sizes[GGUF_TYPES] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
static const bool is_signed[GGUF_TYPES] = {[1] = true, [3] = true, [5] = true, [11] = true};

struct gguf_functions gguf;

/* clang-format off */
#define IMPORT(name) {"gguf_" #name, &gguf.name, false}
static const struct import imports[] = {
    IMPORT(init_from_file), IMPORT(free), IMPORT(get_data_offset), IMPORT(get_n_kv),
    IMPORT(get_key), IMPORT(get_kv_type), IMPORT(get_arr_type), IMPORT(get_arr_n),
    IMPORT(get_arr_data), IMPORT(get_arr_str), IMPORT(get_val_str), IMPORT(get_val_data),
    IMPORT(get_n_tensors), IMPORT(get_tensor_name), IMPORT(get_tensor_type),
    IMPORT(get_tensor_offset), IMPORT(get_tensor_size),
    {"ggml_get_type_traits", &gguf.get_type_traits}, {"ggml_type_name", &gguf.type_name},
    {"ggml_type_size", &gguf.type_size}, {0},
};
/* clang-format on */

static const char *check_traits(void)
{
    const struct type_traits *f16 = gguf.get_type_traits(1);
    bool as_expected = f16->name == gguf.type_name(1) && f16->block_length == 1 &&
                       f16->block_size == gguf.type_size(1) && f16->to_float;
    return as_expected ? NULL : "its types have a layout that Sonde does not know";
}

static struct library gguf_library = {"ggml's file reader", imports, check_traits};

struct gguf_file *gguf_open(const void *neighbour, const char *path)
{
    return library_adopt(&gguf_library, symbol_near, neighbour)
               ? gguf.init_from_file(path, (struct gguf_settings){true})
               : NULL;
}

static void show_number(unsigned type, const void *data, char *out, size_t capacity)
{
    union {
        uint64_t bits;
        float single;
        double real;
    } value = {0};
    memcpy(&value, data, value_sizes[type]);
    int unused = 64 - 8 * value_sizes[type];
    if (type == GGUF_F32 || type == GGUF_F64)
        snprintf(out, capacity, "%.7g", type == GGUF_F32 ? value.single : value.real);
    else if (is_signed[type])
        snprintf(out, capacity, "%" PRId64, (int64_t)(value.bits << unused) >> unused);
    else
        snprintf(out, capacity, "%" PRIu64, value.bits);
    char *comma = strchr(out, ','); /* of the program's locale */
    if (comma)
        *comma = '.';
}

static void show_array(const struct gguf_file *file, int64_t key, char *out, size_t capacity)
{
    unsigned type = gguf.get_arr_type(file, key);
    size_t count = gguf.get_arr_n(file, key);
    uint64_t hash = 0;
    for (size_t i = 0; type == GGUF_STRING && i < count; i++) {
        struct text item = text_of(gguf.get_arr_str(file, key, i));
        hash = hash * 0x100000001B3 + hash_bytes(item.bytes, item.size);
    }
    if (type < GGUF_TYPES && value_sizes[type] > 0 && count > 0)
        hash = hash_bytes(gguf.get_arr_data(file, key), count * value_sizes[type]);
    snprintf(out, capacity, "%zu items, hash %08" PRIx32, count, (uint32_t)hash);
}

static void describe_entry(const struct gguf_file *file, int64_t key, uint32_t model)
{
    char shown[64] = "";
    unsigned type = gguf.get_kv_type(file, key);
    struct text string = text_of(type == GGUF_STRING ? gguf.get_val_str(file, key) : NULL);
    if (string.size > LONGEST_VALUE)
        snprintf(shown, sizeof shown, "%zu bytes, hash %08" PRIx32, string.size,
                 (uint32_t)hash_bytes(string.bytes, string.size));
    else if (type == GGUF_ARRAY)
        show_array(file, key, shown, sizeof shown);
    else if (type < GGUF_TYPES && value_sizes[type] > 0)
        show_number(type, gguf.get_val_data(file, key), shown, sizeof shown);
    recorder_define(EVENT_SETTING,
                    &(struct setting_event){true, text_of(gguf.get_key(file, key)),
                                            shown[0] ? text_of(shown) : string, model});
}

static void describe_weight(const char *name, int type, struct text data, uint32_t model)
{
    const struct type_traits *traits = gguf.get_type_traits(type);
    int64_t count = (int64_t)(data.size / traits->block_size) * traits->block_length;
    struct accumulator total = {0};
    if (strcmp(traits->name, "f32") == 0)
        accumulator_add(&total, SONDE_F32, data.bytes, (size_t)count);
    for (int64_t done = 0;
         traits->to_float && VALUES_AT_ONCE % traits->block_length == 0 && done < count;
         done += VALUES_AT_ONCE) {
        float values[VALUES_AT_ONCE];
        int64_t taken = MIN(count - done, VALUES_AT_ONCE);
        traits->to_float(data.bytes + (size_t)(done / traits->block_length) * traits->block_size,
                         values, taken);
        accumulator_add(&total, SONDE_F32, values, (size_t)taken);
    }
    sonde_tensor_stats stats = accumulator_finish(&total);
    struct weight_event event = {
        .name = text_of(name),
        .storage = text_of(traits->name),
        .hash = hash_bytes(data.bytes, data.size),
        .count = count,
        .nan_count = stats.count ? (int64_t)stats.nan_count : UNKNOWN,
        .inf_count = stats.count ? (int64_t)stats.inf_count : UNKNOWN,
        .l2 = stats.l2,
        .model = model,
    };
    recorder_define(EVENT_WEIGHT, &event);
}

static void describe_weights(const struct gguf_file *file, const char *path, uint32_t model)
{
    struct stat status = {0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return;
    size_t size = fstat(descriptor, &status) == 0 ? (size_t)status.st_size : 0;
    char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    if (bytes == MAP_FAILED)
        return;
    for (int64_t i = 0; i < gguf.get_n_tensors(file); i++) {
        size_t start = gguf.get_data_offset(file) + gguf.get_tensor_offset(file, i);
        size_t length = gguf.get_tensor_size(file, i);
        if (start <= size && length <= size - start)
            describe_weight(gguf.get_tensor_name(file, i), gguf.get_tensor_type(file, i),
                            (struct text){bytes + start, length}, model);
    }
    munmap(bytes, size);
}

static bool describe_part(const char *path, bool with_metadata, uint32_t model)
{
    struct gguf_file *file = gguf.init_from_file(path, (struct gguf_settings){true});
    if (!file)
        return false;
    for (int64_t key = 0; with_metadata && key < gguf.get_n_kv(file); key++)
        describe_entry(file, key, model);
    describe_weights(file, path, model);
    gguf.free(file);
    return true;
}

block_decoder *type_decoder(int type)
{
    return library_observes(&gguf_library, (const void *)ggml.op_desc)
               ? gguf.get_type_traits(type)->to_float
               : NULL;
}

void model_file_describe(const void *neighbour, const char *path, uint32_t model)
{
    if (!recorder_session()->tensors || !library_adopt(&gguf_library, symbol_near, neighbour))
        return;
    OWN_WORK();
    SONDE_SPAN("hash the weights");
    char part[PATH_MAX];
    for (int number = 1;
         model_file_part(path, number, part) && describe_part(part, number == 1, model);)
        number++;
}

/* The entry `clip.KIND.NAME`, or else `NAME`, if it has that type; or -1. */
static int64_t find_key(const struct gguf_file *file, const char *kind, const char *name,
                        unsigned type)
{
    char own[64];
    int64_t found = -1;
    snprintf(own, sizeof own, "clip.%s.%s", kind, name);
    for (int64_t key = 0; key < gguf.get_n_kv(file); key++) {
        const char *at = gguf.get_key(file, key);
        if ((strcmp(at, own) == 0 || strcmp(at, name) == 0) && gguf.get_kv_type(file, key) == type)
            found = key;
    }
    return found;
}

static int64_t size_in(const struct gguf_file *file, const char *kind, const char *name)
{
    uint32_t size = 0;
    int64_t key = find_key(file, kind, name, GGUF_U32);
    if (key >= 0)
        memcpy(&size, gguf.get_val_data(file, key), sizeof size);
    return size;
}

static const char *string_in(const struct gguf_file *file, const char *kind, const char *name,
                             const char *otherwise)
{
    int64_t key = find_key(file, kind, name, GGUF_STRING);
    return key >= 0 ? gguf.get_val_str(file, key) : otherwise;
}

static void weigh(const struct gguf_file *file, bool of_audio, bool of_all,
                  struct encoder_outline *outline)
{
    enum {
        MAX_TYPES = 64
    };
    int64_t bytes[MAX_TYPES] = {0};
    int commonest = 0;
    for (int64_t i = 0; i < gguf.get_n_tensors(file); i++) {
        const char *name = gguf.get_tensor_name(file, i);
        int type = gguf.get_tensor_type(file, i);
        if (!of_all && of_audio != (starts_with(name, "a.") || starts_with(name, "mm.a.")))
            continue;
        const struct type_traits *traits = gguf.get_type_traits(type);
        size_t size = gguf.get_tensor_size(file, i);
        outline->bytes += (int64_t)size;
        outline->parameters += (int64_t)(size / traits->block_size) * traits->block_length;
        if (type < MAX_TYPES) {
            bytes[type] += (int64_t)size;
            commonest = bytes[type] > bytes[commonest] ? type : commonest;
        }
    }
    snprintf(outline->type, sizeof outline->type, "%s", gguf.type_name(commonest));
    for (char *at = outline->type; *at; at++)
        *at = (char)toupper((unsigned char)*at);
}

struct encoder_outline model_file_weights(const struct gguf_file *file)
{
    struct encoder_outline outline = {0};
    weigh(file, false, true, &outline);
    return outline;
}

struct encoder_outline model_file_outline(const void *neighbour, const char *path, const char *kind,
                                          bool is_alone)
{
    OWN_WORK();
    struct encoder_outline outline = {0};
    struct gguf_file *file = gguf_open(neighbour, path);
    if (!file)
        return outline;
    snprintf(outline.name, sizeof outline.name, "%s", string_in(file, kind, "general.name", ""));
    snprintf(
        outline.architecture, sizeof outline.architecture, "%s",
        string_in(file, kind, "projector_type", string_in(file, kind, "clip.projector_type", "")));
    outline.layers = size_in(file, kind, "block_count");
    outline.hidden = size_in(file, kind, "embedding_length");
    outline.heads = size_in(file, kind, "attention.head_count");
    weigh(file, strcmp(kind, "audio") == 0, is_alone, &outline);
    gguf.free(file);
    return outline;
}
