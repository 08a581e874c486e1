/* The dumped tensors as safetensors: for each, a matrix with a row for each token, and those rows'
 * positions. */
#include <inttypes.h>

#include "tool/base/json.h"
#include "tool/export/export.h"
#include "tool/tensors/rows.h"

struct matrix {
    const char *name;
    VECTOR(const struct row *) rows;
};

typedef VECTOR(struct matrix) matrices;

/* Names are not unique in a graph, and a fused op computes what its last part does. */
static const char *name_of(const struct trace *trace, const struct row *row, unsigned occurrence)
{
    const struct graph_node *node = &trace->nodes.items[row->node];
    int64_t number = trace_model(trace, row->model)->number;
    const char *plus = strrchr(node->op.bytes, '+');
    return format("%s%s%s.%s%s", number > 0 ? format("model%" PRId64 ".", number) : "",
                  row->request && row->request != NO_REQUEST
                      ? format("request%" PRIu32 ".", row->request)
                      : "",
                  node->name.bytes, plus ? plus + 1 : node->op.bytes,
                  occurrence > 1 ? format(".%u", occurrence) : "");
}

static bool follows_on(const struct matrix *matrix, const struct row *row)
{
    const struct row *last = matrix->rows.count ? matrix->rows.items[matrix->rows.count - 1] : NULL;
    return !last ||
           (last->count == row->count && (last->pass != row->pass || last->order == row->order));
}

static matrices gather(const struct rows *rows)
{
    struct map names = {0};
    matrices all = {0};
    vector_each (row, &rows->all) {
        for (unsigned occurrence = 1; row->values; occurrence++) {
            char *name = (char *)name_of(rows->trace, row, occurrence);
            uint32_t number = map_number(&names, text_of(name));
            release(name);
            struct matrix *matrix = vector_at(&all, number);
            matrix->name = names.keys.items[number].bytes;
            if (follows_on(matrix, row)) {
                *vector_push(&matrix->rows) = row;
                break;
            }
        }
    }
    return all;
}

static void write_entry(FILE *out, const char *name, const char *type, const char *shape,
                        uint64_t *offset, uint64_t size)
{
    putc(',', out);
    json_write_text(out, text_of(name));
    fprintf(out, ":{\"dtype\":\"%s\",\"shape\":[%s],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}",
            type, shape, *offset, *offset + size);
    *offset += size;
}

static void free_header(void *header)
{
    free(*(char **)header);
}

static void write_header(const matrices *all, FILE *out)
{
    char **header = NEW(char *);
    size_t size = 0;
    defer(free_header, header);
    FILE *text = open_memstream(header, &size);
    if (!text)
        fail("out of memory");
    uint64_t offset = 0;
    fputs("{\"__metadata__\":{\"format\":\"pt\"}", text);
    vector_each (matrix, all) {
        size_t rows = matrix->rows.count;
        uint32_t width = matrix->rows.items[0]->count;
        write_entry(text, matrix->name, "F32", format("%zu,%" PRIu32, rows, width), &offset,
                    rows * width * sizeof(float));
        write_entry(text, format("%s.positions", matrix->name), "I32", format("%zu", rows), &offset,
                    rows * sizeof(int32_t));
    }
    /* Spaces align the data. */
    fprintf(text, "}%*s", (int)(7 - ftell(text) % 8), "");
    if (fclose(text) != 0)
        fail("out of memory");
    fwrite(&(uint64_t){size}, sizeof(uint64_t), 1, out);
    fwrite(*header, 1, size, out);
}

void export_safetensors(const struct export_job *job)
{
    struct trace *trace = job->trace;
    FILE *out = job->output->stream;
    struct rows *rows = rows_begin(trace, true);
    trace_read(trace);
    rows_sort_by_time(rows);
    matrices all = gather(rows);
    if (all.count == 0)
        fail("%s holds no whole tensors; record with --dump and a pattern that matches, such as "
             "'l_out-*'",
             trace->path);
    if (rows->left_out > 0)
        fail("%s holds more than 2 GiB of whole tensors; record fewer, with --positions or --layer",
             trace->path);
    write_header(&all, out);
    vector_each (matrix, &all) {
        vector_each (row, &matrix->rows)
            fwrite((*row)->values, sizeof(float), (*row)->count, out);
        vector_each (row, &matrix->rows)
            fwrite(&(*row)->position, sizeof(uint32_t), 1, out);
    }
}
