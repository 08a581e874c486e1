/* The lanes that run perf and strace, and read what those write. */
#include <math.h>
#include <unistd.h>

#include "tool/base/environment.h"
#include "tool/base/files.h"
#include "tool/doctor/program.h"
#include "tool/driver/spawn.h"
#include "tool/driver/suite/lanes.h"

enum {
    LARGEST_REPORT = 16 << 20,
    MOST_FIELDS = 8
};

static const uint64_t PROBE_TIMEOUT_NS = 60000000000;

/* Gives a line's name and data, or returns NULL if it is not as expected. A sum has no name. */
typedef json_t *line_reader(char **fields, size_t count, const char **name);

struct layout {
    const char *separators;
    bool joins_separators;
    const char *const *headings; /* how the lines without figures begin */
    line_reader *read;
};

/* The tools follow the locale, which may have a decimal comma. NaN for what is no number. */
static double number_from(const char *field)
{
    char *digits = format("%s", field);
    for (char *at = digits; (at = strchr(at, ','));)
        *at = '.';
    char *end = NULL;
    double number = strtod(digits, &end);
    return end > digits && !end[strspn(end, " ")] ? number : NAN;
}

static char *trimmed(char *field)
{
    for (size_t size = strlen(field); size > 0 && field[size - 1] == ' ';)
        field[--size] = '\0';
    return field + strspn(field, " ");
}

static void read_lines(const char *path, const struct layout *layout, struct rows *rows)
{
    char *rest = (char *)file_read(path, LARGEST_REPORT).bytes;
    for (uint64_t number = 1; rest; number++) {
        const char *line = trimmed(strsep(&rest, "\n"));
        bool is_heading = !line[0];
        for (const char *const *heading = layout->headings; *heading; heading++)
            is_heading |= starts_with(line, *heading);
        if (is_heading)
            continue;
        char *fields[MOST_FIELDS];
        size_t count = 0;
        for (char *left = format("%s", line); left && count < MOST_FIELDS;) {
            fields[count] = trimmed(strsep(&left, layout->separators));
            count += fields[count][0] || !layout->joins_separators;
        }
        const char *name = NULL;
        json_t *data = layout->read(fields, count, &name);
        if (!data)
            rows_add_error(rows, number, "unexpected line", text_of(line));
        else if (name)
            rows_add(rows, number, name, data);
    }
}

/* It has the form of a report's JSON. */
static json_t *summarize_lines(const struct capture *capture, const char *path,
                               const struct layout *layout, struct rows *rows)
{
    read_lines(path, layout, rows);
    json_t *table = json_array();
    document_each (row, rows->rows) {
        if (strcmp(member_text(row, "source"), rows->source) == 0)
            json_array_append(table, json_object_get(row, "data"));
    }
    document_save(capture->summary_path,
                  json_pack("{s:i, s:{}, s:{s:o}, s:[]}", "schema", 1, "facts", "tables",
                            capture->lane->name, table, "findings"));
    return NULL;
}

/* Returns what went wrong, or NULL. */
static const char *run_tool(words list, const char *out, const char *err)
{
    environment variables = environment_inherit();
    environment_set(&variables, "DEBUGINFOD_URLS", ""); /* perf would fetch symbols */
    struct spawn spawn = {list, out, err, PROBE_TIMEOUT_NS, NULL, variables.items};
    struct ending ending = spawn_run(&spawn);
    return ending_is_good(ending) ? NULL
                                  : format("%s %s", list.items[0], ending_in_words(&spawn, ending));
}

/* perf stat */

static json_t *read_counter(char **fields, size_t count, const char **name)
{
    if (count < 5 || (isnan(number_from(fields[0])) && fields[0][0] != '<'))
        return NULL;
    double value = number_from(fields[0]);
    *name = fields[2];
    return json_pack("{s:o, s:o, s:o, s:o}", "name", document_text(fields[2]), "value",
                     document_number(value), "unit", document_text(fields[1][0] ? fields[1] : NULL),
                     "counted_share",
                     document_number(isnan(value) ? NAN : number_from(fields[4]) / 100));
}

/* A line that begins with the separator carries on the one before. */
static const struct layout counters_layout = {";", false, (const char *const[]){"#", ";", NULL},
                                              read_counter};

static const char *joined(json_t *events)
{
    string_builder list = {0};
    document_each (event, events)
        append_format(&list, "%s%s", list.count ? "," : "", json_string_value(event));
    return built(&list).bytes;
}

/* perf stat exits with 0 when a signal kills the program. A shell between them turns that into a
 * status. perf also loses the status of a child that ends before perf has begun to wait for it, so
 * after a failure the shell stays for a while. */
static void count_events(const char *events, const char *path, words *list)
{
    words_add(list, "perf", "stat", "-x;", "-o", path, "-e", events, "--");
    words_add(list, "/bin/sh", "-c", "\"$@\" || { status=$?; sleep 0.5; exit $status; }", "sh");
}

static void wrap_counters(const struct capture *capture, words *list)
{
    json_t *pass = json_array_get(json_object_get(capture->workload, "passes"), capture->pass);
    count_events(pass ? joined(pass) : "task-clock", capture->path, list);
}

static json_t *summarize_counters(const struct capture *capture, struct rows *rows)
{
    return summarize_lines(capture, capture->path, &counters_layout, rows);
}

/* Whether all of them are counted, all the time. */
static bool fit_together(json_t *events, const char *scratch, const char **problem)
{
    const char *path = format("%s/counters", scratch);
    words list = {0};
    count_events(format("{%s}", joined(events)), path, &list);
    words_add(&list, "true");
    *problem = run_tool(list, NULL, NULL);
    struct rows rows = rows_new();
    rows.source = "probe";
    if (!*problem)
        read_lines(path, &counters_layout, &rows);
    document_each (row, rows.rows) {
        if (!(member_number(json_object_get(row, "data"), "counted_share") > 0.99))
            return false;
    }
    return json_array_size(rows.rows) > 0;
}

json_t *counters_plan(json_t *wanted, const char *scratch, const char **problem)
{
    if (!json_is_array(wanted))
        wanted = json_pack("[[ssssssssss]]", "task-clock", "page-faults", "context-switches",
                           "cpu-migrations", "cycles", "instructions", "branches", "branch-misses",
                           "cache-references", "cache-misses");
    json_t *passes = json_array();
    json_t *absent = json_array();
    document_each (group, wanted) {
        json_t *pass = NULL;
        document_each (event, group) {
            if (!fit_together(json_pack("[O]", event), scratch, problem)) {
                if (*problem) {
                    *problem = format("perf refuses the event '%s'", json_string_value(event));
                    return NULL;
                }
                json_array_append(absent, event);
                continue;
            }
            json_t *larger = json_copy(pass);
            json_array_append(larger, event);
            if (!pass || !fit_together(larger, scratch, problem))
                json_array_append(passes, pass = json_array());
            json_array_append(pass, event);
        }
    }
    /* They are still asked for, so that the summary shows them as null. */
    json_array_extend(json_array_get(passes, 0), absent);
    *problem = json_array_size(passes) ? NULL : "this machine counts none of the events";
    return *problem ? NULL : passes;
}

const struct lane counters_lane = {"counters", "perf", "counters.csv", wrap_counters,
                                   summarize_counters};

/* perf record */

static void wrap_samples(const struct capture *capture, words *list)
{
    words_add(list, "perf", "record", "--quiet", "-g", "--no-buildid-cache", "-o", capture->path,
              "--");
}

static json_t *read_symbol(char **fields, size_t count, const char **name)
{
    static const char mode[] = "[.] ";
    if (count < 3 || isnan(number_from(fields[0])) || strlen(fields[2]) <= strlen(mode))
        return NULL;
    *name = fields[2] + strlen(mode);
    return json_pack("{s:o, s:o, s:o}", "name", document_text(*name), "module",
                     document_text(fields[1]), "samples", document_number(number_from(fields[0])));
}

static json_t *summarize_samples(const struct capture *capture, struct rows *rows)
{
    const char *scratch = folder_for_scratch();
    const char *report = format("%s/report", scratch);
    words list = {0};
    words_add(&list, "perf", "report", "-i", capture->path, "--stdio", "--no-children", "-g",
              "none", "-t", "\t", "-F", "sample,dso,sym");
    const char *problem = run_tool(list, report, format("%s/errors", scratch));
    if (problem)
        fail("%s", problem);
    const struct layout layout = {"\t", false, (const char *[]){"#", NULL}, read_symbol};
    return summarize_lines(capture, report, &layout, rows);
}

const struct lane samples_lane = {"samples", "perf", "perf.data", wrap_samples, summarize_samples};

/* strace */

static void wrap_syscalls(const struct capture *capture, words *list)
{
    words_add(list, "strace", "-f", "-c", "-w", "-o", capture->path, "--");
}

/* The columns are: share, seconds, time per call, calls, errors if there were any, and the name. */
static json_t *read_syscall(char **fields, size_t count, const char **name)
{
    if (count < 5 || count > 6 || isnan(number_from(fields[1]) + number_from(fields[3])))
        return NULL;
    *name = strcmp(fields[count - 1], "total") == 0 ? NULL : fields[count - 1];
    return json_pack("{s:o, s:o, s:o, s:o}", "name", document_text(*name), "count",
                     document_number(number_from(fields[3])), "errors",
                     document_number(count == 6 ? number_from(fields[4]) : 0), "total_ns",
                     document_number(round(number_from(fields[1]) * 1e9)));
}

static json_t *summarize_syscalls(const struct capture *capture, struct rows *rows)
{
    const struct layout layout = {" ", true, (const char *[]){"%", "--", "System call", NULL},
                                  read_syscall};
    return summarize_lines(capture, capture->path, &layout, rows);
}

const struct lane syscalls_lane = {"syscalls", "strace", "syscalls.txt", wrap_syscalls,
                                   summarize_syscalls};

json_t *lane_probe(const struct lane *lane, const char *scratch)
{
    const char *path = program_find(lane->tool).path;
    const char *out = format("%s/out", scratch);
    const char *version = NULL;
    const char *problem = path ? NULL : format("there is no %s in PATH", lane->tool);
    if (path) {
        words asking = {0};
        words_add(&asking, lane->tool, "--version");
        if (!run_tool(asking, out, NULL)) {
            const char *said = file_read(out, BUFSIZ).bytes;
            version = format("%.*s", (int)strcspn(said, "\n"), said);
        }
        words trial = {0};
        lane->wrap(&(struct capture){lane, .path = format("%s/%s", scratch, lane->file)}, &trial);
        words_add(&trial, "true");
        problem = run_tool(trial, NULL, out);
    }
    return json_pack("{s:s, s:o, s:o, s:o}", "tool", lane->tool, "path", document_text(path),
                     "version", document_text(version), "problem", document_text(problem));
}
