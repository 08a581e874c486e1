/* The list of lanes, and those that are Sonde's own. */
#include "tool/driver/suite/lanes.h"

#include "tool/analysis/report/views.h"
#include "tool/base/machine.h"
#include "tool/base/output.h"
#include "tool/render/render.h"

static void wrap(const struct capture *capture, words *list)
{
    const char *flags = member_text(capture->workload, "record");
    const char *progress = member_text(capture->workload, "progress");
    words_add(list, own_path(), "record", "--quiet", "--wait", "0", "-o", capture->path);
    /* A causal profile needs only its experiments, and a wait for the recorder would bend them. */
    words_add(list, capture->lane == &heap_lane     ? "--heap"
                    : capture->lane == &causal_lane ? "--causal"
                                                    : "--lossless");
    if (flags && capture->lane == &trace_lane)
        words_split(flags, list);
    if (progress && capture->lane == &causal_lane)
        words_add(list, "--progress", progress);
    words_add(list, "--");
}

static json_t *summarize(const struct capture *capture, struct rows *rows)
{
    const struct view *view = capture->lane == &heap_lane     ? &heap_view
                              : capture->lane == &causal_lane ? &causal_view
                                                              : &summary_view;
    const struct result *result = analyze(capture->path, view, &(struct query){0});
    struct output *output = output_open(capture->summary_path, NULL);
    render_json(output->stream, result);
    output_commit(output);

    json_t *summary = json_load_file(capture->summary_path, JSON_ALLOW_NUL, NULL);
    json_t *facts = json_object_get(summary, "facts");
    if (!facts)
        fail("its summary cannot be read back");
    rows_add(rows, 0, "facts", facts);
    json_t *tables = json_object_get(summary, "tables");
    document_members (name, table, tables) {
        document_each (row, table)
            rows_add(rows, 0, name, row);
    }
    return facts;
}

const struct lane trace_lane = {"trace", NULL, "trace.sonde", wrap, summarize};
const struct lane heap_lane = {"heap", NULL, "trace.sonde", wrap, summarize};
const struct lane causal_lane = {"causal", NULL, "trace.sonde", wrap, summarize};

static const struct lane *const lanes[] = {&trace_lane,    &heap_lane,    &causal_lane,
                                           &counters_lane, &samples_lane, &syscalls_lane};

const char *const *lane_names(void)
{
    words names = {0};
    for (size_t i = 0; i < COUNT_OF(lanes); i++)
        words_add(&names, lanes[i]->name);
    return names.items;
}

const struct lane *lane_named(const char *name)
{
    for (size_t i = 0; name && i < COUNT_OF(lanes); i++) {
        if (strcmp(lanes[i]->name, name) == 0)
            return lanes[i];
    }
    return NULL;
}
