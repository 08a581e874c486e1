/* Steps a program through its graphs, checks the chosen groups, and records what came of that. */
#include "tool/verify/verifier.h"

#include <math.h>
#include <stdio.h>

#include "tool/verify/case_file.h"
#include "tool/verify/program.h"
#include "tool/verify/schedule.h"

enum {
    MOST_CASES = 16
};

struct verifier {
    const struct verifier_settings *settings;
    struct verified_program program;
    struct schedule schedule;
    struct map explained; /* backends and ops that were wrong, or could not be checked */

    /* Of the group at hand, which is checked in a job of its own. */
    struct group group;
    enum effort effort;
    bool is_explained;
    bool has_run;
    struct verdict verdict;
};

struct saving {
    const char *path;
    const struct wrong_op *wrong;
};

static void save(void *context)
{
    const struct saving *saving = context;
    case_write(saving->path, case_of(saving->wrong));
}

/* Returns its path, or NULL. A full disk must not cost the finding. The check is of no use after
 * this, since what it read meanwhile belonged to the job. */
static const char *saved_case(const struct verifier_settings *settings,
                              const struct wrong_op *wrong)
{
    unsigned number = settings->case_stem ? ++*settings->cases_made : 0;
    if (number == 0 || number > MOST_CASES)
        return NULL;
    struct saving saving = {format("%s.%u.case", settings->case_stem, number), wrong};
    struct failure failure;
    if (job_run(save, &saving, &failure))
        return saving.path;
    fprintf(stderr, "sonde: no case file was written: %s\n", failure.message);
    return NULL;
}

static const struct tensor *weight_of(const struct graph *graph, struct group group)
{
    group_each (node, graph, group) {
        for (int i = 0; i < VERIFY_SOURCES; i++) {
            const struct tensor *source = source_of(graph, node, i);
            if (source && source->flags & TENSOR_WEIGHT)
                return owner_of(graph, source);
        }
    }
    return NULL;
}

/* Only the first of its kind gets a pattern and a case. */
static void record_wrong(const struct verifier *verifier, struct check *check)
{
    const struct graph *graph = &verifier->program.graph;
    const struct tensor *weight = weight_of(graph, verifier->group);
    struct compared_value worst = verifier->verdict.worst;
    struct pattern pattern = verifier->is_explained ? (struct pattern){0} : check_pattern(check);
    const char *path = verifier->is_explained
                           ? NULL
                           : saved_case(verifier->settings,
                                        &(struct wrong_op){graph, verifier->group, check, pattern});
    struct wrong_op_event event = {
        .op = text_of(group_ops(graph, verifier->group)),
        .shapes = text_of(group_shapes(graph, verifier->group)),
        .weight = weight ? original_name(weight) : text_of(""),
        .buffer = text_of(weight ? weight->backend : ""),
        .share_of_allowed = verifier->verdict.share_of_allowed,
        .row = (uint64_t)worst.row,
        .column = (uint64_t)worst.column,
        .seen = worst.seen,
        .expected = worst.expected,
        .allowed = worst.allowed,
        .pattern = text_of(pattern.name),
        .description = text_of(pattern.words),
        .case_file = text_of(path ? basename(path) : ""),
    };
    program_record(&verifier->program, worst.node, EVENT_WRONG_OP, &event);
}

static void check_group(void *context)
{
    struct verifier *verifier = context;
    const struct graph *graph = &verifier->program.graph;
    struct group group = verifier->group;
    if (!program_run(&verifier->program, VERIFY_RUN_BEFORE, group.first))
        return;
    uint64_t seed = verifier->schedule.graphs << 32 | group.first;
    struct check *check =
        check_begin(graph, group, sample_group(graph, group, verifier->effort, seed));
    if (!program_run(&verifier->program, VERIFY_RUN_THROUGH, group.last))
        return;
    verifier->has_run = true;
    verifier->verdict = check_finish(check);
    if (verdict_is_wrong(&verifier->verdict))
        record_wrong(verifier, check);
}

/* Stands for the group's backend and first op, and whether they were wrong or unchecked. */
struct cause {
    char backend[sizeof((struct tensor *)0)->backend];
    char op[sizeof((struct tensor *)0)->op];
    bool is_wrong;
};

static struct cause cause_of(const struct tensor *node, bool is_wrong)
{
    struct cause cause = {.is_wrong = is_wrong};
    memcpy(cause.backend, node->backend, strlen(node->backend));
    memcpy(cause.op, node->op, strlen(node->op));
    return cause;
}

static void record_unchecked(struct verifier *verifier, size_t index, const char *reason)
{
    const struct tensor *node = &verifier->program.graph.tensors[index];
    struct cause cause = cause_of(node, false);
    if (map_holds_of(&verifier->explained, cause))
        return;
    map_number_of(&verifier->explained, cause);
    program_record(
        &verifier->program, index, EVENT_UNCHECKED,
        &(struct unchecked_event){text_of(node->op), text_of(node->backend), text_of(reason)});
}

/* Returns false if the graph has ended early. */
static bool verify_group(struct verifier *verifier, size_t index, struct verified_event *totals)
{
    const struct graph *graph = &verifier->program.graph;
    struct scheduled_group entry = verifier->schedule.groups.items[index];
    if (entry.has_obstacle)
        record_unchecked(verifier, entry.group.first, check_obstacle(graph, entry.group));
    if (entry.has_obstacle || !schedule_choose(&verifier->schedule, index, &verifier->effort))
        return true;

    struct cause cause = cause_of(&graph->tensors[entry.group.first], true);
    struct failure failure;
    verifier->group = entry.group;
    verifier->is_explained = map_holds_of(&verifier->explained, cause);
    verifier->has_run = false;
    if (!job_run(check_group, verifier, &failure))
        fail("%s", failure.message);
    if (!verifier->has_run)
        return false;

    const struct verdict *verdict = &verifier->verdict;
    if (verdict->obstacle)
        record_unchecked(verifier, entry.group.first, verdict->obstacle);
    if (verdict_is_wrong(verdict))
        map_number_of(&verifier->explained, cause);
    if (verdict->obstacle || verdict->values > 0)
        schedule_note_checked(&verifier->schedule, index);
    totals->checked += verdict->values > 0 ? entry.nodes : 0;
    totals->values += verdict->values;
    totals->share_of_allowed = fmax(totals->share_of_allowed, verdict->share_of_allowed);
    return true;
}

/* A wrong group is counted at once, since a later one may well end the program. */
static void verify_graph(struct verifier *verifier)
{
    struct verified_event totals = {0};
    for (size_t i = 0; i < verifier->schedule.groups.count && verify_group(verifier, i, &totals);
         i++) {
        totals.nodes += verifier->schedule.groups.items[i].nodes;
        if (totals.share_of_allowed > 1) {
            program_record(&verifier->program, 0, EVENT_VERIFIED, &totals);
            totals = (struct verified_event){0};
        }
    }
    program_record(&verifier->program, 0, EVENT_VERIFIED, &totals);
}

void verifier_serve(void *context)
{
    const struct verifier_settings *settings = context;
    struct verifier verifier = {
        settings, {settings->socket}, {settings->session->verify == VERIFY_ALL}};
    for (;; verifier.schedule.graphs++) {
        if (program_next_graph(&verifier.program))
            schedule_describe(&verifier.schedule, &verifier.program.graph);
        verify_graph(&verifier);
        program_finish_graph(&verifier.program);
    }
}
