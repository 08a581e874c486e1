/* A suite's result folder, as `report` and `diff` read it.
 *
 * The input is files: a line with a path, then the contents, and a form feed.
 *
 * Parser: tool/driver/suite/folder.c tool/driver/suite/validate.c tool/driver/suite/review.c
 * Parser: tool/driver/suite/budgets.c tool/driver/suite/report.c tool/driver/suite/diff.c */
#include <libgen.h>

#include "fuzz.h"
#include "tool/base/files.h"
#include "tool/base/output.h"
#include "tool/driver/suite/suite.h"
#include "tool/render/render.h"

enum {
    MOST_FILES = 24,
    LONGEST_PATH = 48
};

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed)
{
    return fuzz_mutate_json(bytes, size, capacity, seed);
}

static void write_file(const char *folder, struct text entry)
{
    const char *line = text_copy(entry).bytes;
    size_t length = strcspn(line, "\n");
    const char *path = format("%s/%.*s", folder, (int)length, line);
    if (length >= MIN(entry.size, LONGEST_PATH) || strstr(path + strlen(folder), ".."))
        return;
    folder_make(dirname(format("%s", path)));
    FILE *file = fopen(path, "we");
    if (!file)
        return;
    fwrite(line + length + 1, 1, entry.size - length - 1, file);
    fclose(file);
}

void fuzz(struct text input)
{
    const char *folder = folder_for_scratch();
    for (int i = 0; i < MOST_FILES && input.size > 0; i++) {
        const char *end = memchr(input.bytes, '\f', input.size);
        size_t size = end ? (size_t)(end - input.bytes) : input.size;
        write_file(folder, text_prefix(input, size));
        input = text_after(input, size + (end != NULL));
    }
    FILE *nowhere = output_open("/dev/null", NULL)->stream;
    struct result *result = suite_report(folder);
    render_text(nowhere, result);
    render_json(nowhere, result);
    const char *other = format("%s/other", folder);
    render_text(nowhere, suite_diff(folder, is_folder(other) ? other : folder, 0.01));
}
