/* The I/O of a run. Every report has its facts and findings, and the io view its tables. */
#ifndef TOOL_ANALYSIS_IO_TOTALS_H
#define TOOL_ANALYSIS_IO_TOTALS_H

#include "core/format/io.h"
#include "tool/analysis/activity.h"
#include "tool/analysis/analysis.h"

/* All are 64 bits, so that it can be a key. */
struct io_subject {
    uint64_t path;
    uint64_t op;
    uint64_t device;
    uint64_t is_monitored; /* then the probe may have seen the same bytes */
    uint64_t activity;
};

struct io_sum {
    uint64_t calls;
    uint64_t bytes;
    uint64_t ns;
    uint64_t outcomes[IO_OUTCOME_LIMIT];
    uint64_t short_transfers;
    uint64_t queued; /* operations whose wait is known */
    uint64_t queued_ns;
};

struct io_row {
    struct io_subject subject;
    struct io_sum sum;
};

/* Rows by subject. A zeroed one is empty. */
struct io_rows {
    struct map keys;
    VECTOR(struct io_row) rows;
};

struct io {
    const struct query *query;
    struct io_rows all;
    struct io_rows open; /* a monitor's starts, as `calls`, less its ends; by path and op */
    bool has_probe;
    uint64_t seen[2];    /* by the probe: read, and written */
    uint64_t counted[2]; /* the part that the kernel counts too */
};

void io_rows_add(struct io_rows *rows, struct io_subject subject, const struct io_sum *sum);

struct io *io_begin(const struct analysis *analysis);
void io_finish(const struct analysis *analysis);

/* Adds tables.io. */
struct table *io_table(const struct analysis *analysis);

#endif
