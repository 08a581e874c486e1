/* The io view: by file, by device and by phase. */
#include "tool/analysis/io/totals.h"
#include "tool/base/units.h"

enum {
    FILES_SHOWN = 15
};

/* The members of a subject that a table tells apart, besides op and source. */
enum {
    BY_PATH = 1,
    BY_DEVICE = 2,
    BY_ACTIVITY = 4
};

static struct io_rows regroup(const struct io *io, unsigned by)
{
    struct io_rows groups = {0};
    vector_each (row, &io->all.rows) {
        struct io_subject subject = row->subject;
        subject.path = by & BY_PATH ? subject.path : 0;
        subject.device = by & BY_DEVICE ? subject.device : 0;
        subject.activity = by & BY_ACTIVITY ? subject.activity : 0;
        io_rows_add(&groups, subject, &row->sum);
    }
    return groups;
}

static struct value source_of(const struct io_row *row)
{
    return string_value(row->subject.is_monitored ? "monitor" : "probe");
}

/* Mapping and advising move no bytes, and a call that a stream's buffer serves is not timed. */
static struct value rate_of(const struct io_row *row)
{
    return value_if(row->subject.op < IO_FILE_MAP && row->sum.bytes > 0,
                    ratio_value((double)row->sum.bytes * 1e9, (double)row->sum.ns));
}

struct table *io_table(const struct analysis *analysis)
{
    static const struct table_column columns[] = {
        {"path", "path", UNIT_PATH},
        {"op", "op"},
        {"device", "device", UNIT_PLAIN, true},
        {"source", "seen by", UNIT_PLAIN, true},
        {"count", "calls", UNIT_COUNT},
        {"bytes", "bytes", UNIT_BYTES},
        {"total_ns", "time", UNIT_NS},
        {"bytes_per_s", "rate", UNIT_BYTE_RATE, true},
        {"queued_ns", "queued", UNIT_NS, true},
        {"failed", "failed", UNIT_TALLY},
        {"short_transfers", "short", UNIT_TALLY},
        {"cancelled", "cancelled", UNIT_TALLY},
        {"abandoned", "abandoned", UNIT_TALLY},
        {0},
    };
    struct table *table = result_table(analysis->result, "io", "I/O, by file", columns);
    table->rows_shown = query_rows(analysis->query, FILES_SHOWN);
    struct io_rows files = regroup(analysis->io, BY_PATH | BY_DEVICE);
    vector_each (row, &files.rows) {
        const struct io_sum *sum = &row->sum;
        table_add(table, text_value(trace_name(analysis->trace, (uint32_t)row->subject.path)),
                  string_value(io_op_name(row->subject.op)),
                  string_value(io_device_name(row->subject.device)), source_of(row),
                  uint_value(sum->calls), uint_value(sum->bytes), uint_value(sum->ns), rate_of(row),
                  value_if(sum->queued > 0, uint_value(sum->queued_ns)),
                  uint_value(sum->outcomes[IO_FAILED]), uint_value(sum->short_transfers),
                  uint_value(sum->outcomes[IO_CANCELLED]), uint_value(sum->outcomes[IO_ABANDONED]));
    }
    table_sort(table, "total_ns");
    return table;
}

#define GROUP_COLUMNS(key)                                                          \
    {                                                                               \
        {key, key}, {"op", "op"}, {"source", "seen by", UNIT_PLAIN, true},          \
            {"count", "calls", UNIT_COUNT}, {"bytes", "bytes", UNIT_BYTES},         \
            {"total_ns", "time", UNIT_NS}, {"bytes_per_s", "rate", UNIT_BYTE_RATE}, \
        {                                                                           \
            0                                                                       \
        }                                                                           \
    }

static int by_subject(const void *a, const void *b)
{
    const struct io_subject *left = a;
    const struct io_subject *right = b;
    const int orders[] = {ORDER(left->activity, right->activity),
                          ORDER(left->device, right->device), ORDER(left->op, right->op),
                          ORDER(left->is_monitored, right->is_monitored)};
    return first_order(orders, COUNT_OF(orders));
}

static void add_groups(const struct analysis *analysis, struct table *table, unsigned by)
{
    struct io_rows groups = regroup(analysis->io, by);
    vector_sort(&groups.rows, by_subject);
    vector_each (row, &groups.rows)
        table_add(
            table,
            string_value(by == BY_DEVICE ? io_device_name(row->subject.device)
                                         : activity_name((enum activity)row->subject.activity)),
            string_value(io_op_name(row->subject.op)), source_of(row), uint_value(row->sum.calls),
            uint_value(row->sum.bytes), uint_value(row->sum.ns), rate_of(row));
}

static const char *both_sides(const struct result *result, const char *label, const char *read_key,
                              const char *written_key)
{
    struct value read = result_get(result, read_key);
    if (read.type == VALUE_NULL)
        return NULL;
    return format("%s%s read, %s written", label, show_scaled(value_number(read), "B"),
                  show_scaled(value_number(result_get(result, written_key)), "B"));
}

static void finish(const struct analysis *analysis, void *state)
{
    static const struct table_column devices[] = GROUP_COLUMNS("device");
    static const struct table_column phases[] = GROUP_COLUMNS("phase");
    struct result *result = analysis->result;
    result_headline(result, both_sides(result, "", "read_bytes", "written_bytes"),
                    both_sides(result, "at the disk: ", "disk_read_bytes", "disk_written_bytes"));
    result_headline(result, both_sides(result, "counted by the kernel, but not attributed: ",
                                       "unattributed_read_bytes", "unattributed_written_bytes"));
    struct table *files = io_table(analysis);
    add_groups(analysis, result_table(result, "io_devices", "by device", devices), BY_DEVICE);
    bool has_phases = false;
    vector_each (row, &analysis->io->all.rows)
        has_phases |= row->subject.activity != ACTIVITY_OTHER;
    add_groups(analysis, result_table(result, "io_phases", has_phases ? "by phase" : NULL, phases),
               BY_ACTIVITY);
    if (table_rows(files) == 0)
        explain_empty(analysis, "I/O operations",
                      "They come from `sonde record` without --no-io, or from a program that "
                      "monitors its own (docs/io.md).");
}

const struct view io_view = {"io", "reads and writes by file, device and phase", false, NULL,
                             finish};
