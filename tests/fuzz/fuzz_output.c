/* The figures that a benchmark, `perf stat` or strace prints.
 *
 * Parser: tool/driver/output_rows.c tool/driver/rows.c tool/driver/suite/host_lanes.c */
#include "fuzz.h"
#include "tool/driver/suite/lanes.h"

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed)
{
    return fuzz_mutate_json(bytes, size, capacity, seed);
}

static void summarize(void *context)
{
    const struct capture *capture = context;
    struct rows rows = rows_new();
    rows.source = capture->lane->name;
    capture->lane->summarize(capture, &rows);
}

void fuzz(struct text input)
{
    const char *path = fuzz_file(input);
    const char *unwritable = format("%s/summary", path);
    fuzz_part(summarize, &(struct capture){&counters_lane, NULL, 0, path, unwritable});
    fuzz_part(summarize, &(struct capture){&syscalls_lane, NULL, 0, path, unwritable});
    struct rows rows = rows_new();
    rows_read_output(&rows, path);
    rows_metrics(&rows);
}
