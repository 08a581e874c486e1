/* The figures that a benchmark prints. */
#include "fuzz.h"
#include "tool/driver/rows.h"

void fuzz(struct text input)
{
    struct rows rows = rows_new();
    rows_read_output(&rows, fuzz_file(input));
    rows_metrics(&rows);
}
