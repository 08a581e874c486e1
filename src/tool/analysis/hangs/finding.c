/* Puts a hang into words. */
#include <time.h>

#include "tool/analysis/hangs/standstills.h"
#include "tool/base/units.h"

enum {
    FUNCTIONS_SHOWN = 3,
    FUNCTIONS_LISTED = 5,
    THREADS_SHOWN = 8
};

static const char *const outcome_names[] = {[OUTCOME_OPEN] = "waiting",
                                            [OUTCOME_DIED] = "ended",
                                            [OUTCOME_ABANDONED] = "abandoned",
                                            [OUTCOME_FAILED] = "failed",
                                            [OUTCOME_WENT_ON] = "recovered"};

static const char *const outcome_words[] = {[OUTCOME_OPEN] = "",
                                            [OUTCOME_DIED] = ", and never went on",
                                            [OUTCOME_ABANDONED] = ", and was given up",
                                            [OUTCOME_FAILED] = ", and then failed",
                                            [OUTCOME_WENT_ON] = ", and then went on"};

static const struct {
    const char *name;
    const char *words;
    const char *hint;
} causes[STANDSTILL_LIMIT] = {
    [STANDSTILL_STOPPED] =
        {"stopped", "stopped by a signal or a debugger",
         "`kill -CONT` lets a stopped process go on. Ctrl-Z, SIGSTOP and "
         "debuggers stop one, as does reading the terminal from the background."},
    [STANDSTILL_ASLEEP] = {"asleep", "asleep on all its threads",
                           "Look in the list of threads for a lock that is never released, or a "
                           "wait that nothing ends."},
    [STANDSTILL_WAITING] = {"waiting", "waiting for a device or another process",
                            "Look in `dmesg` for a fault of the GPU, and check any other process "
                            "that computes for it. `sonde record --gpu` names a kernel that never "
                            "ended."},
    [STANDSTILL_BUSY] = {"busy", "busy on the CPU or with the disk",
                         "A thread may spin without end, or wait at a barrier for one that is "
                         "asleep. If the work is only slow, this finding goes once it ends."},
};

static enum standstill cause_of(const struct hang *hang)
{
    bool waits = hang->event.state == STANDSTILL_ASLEEP && hang->standing.is_on_device;
    return waits ? STANDSTILL_WAITING : (enum standstill)hang->event.state;
}

static const char *subject_of(const struct hang *hang)
{
    const struct standing *standing = &hang->standing;
    if (standing->request < 0)
        return "A request";
    return format("Request %lld%s", (long long)standing->request,
                  standing->requests > 1
                      ? format(", with %s more in its pass,", show_count(standing->requests - 1))
                      : "");
}

static const char *moment_of(const struct trace *trace, uint64_t ns)
{
    const char *offset = format("%s into the recording", show_duration((double)ns));
    time_t seconds = (time_t)((trace->recording.unix_ns + ns) / 1000000000);
    struct tm local;
    char clock[32];
    if (!trace->recording.unix_ns || !localtime_r(&seconds, &local) ||
        !strftime(clock, sizeof clock, "%F %T", &local))
        return offset;
    return format("%s (%s)", clock, offset);
}

/* "in a decode pass of 1 token, at the node MUL_MAT ffn_up (ffn_up-3) in layer 3" */
static const char *place_of(const struct trace *trace, const struct hang *hang)
{
    const struct standing *standing = &hang->standing;
    const struct graph_node *node = &trace->nodes.items[standing->node];
    string_builder out = {0};
    append(&out, text_of(standing->is_loading   ? "while its model loads"
                         : standing->is_in_pass ? "in"
                                                : "outside any pass"));
    if (standing->is_in_pass && !standing->is_loading)
        append_format(&out, " a %s pass of %s", phase_name((enum phase)standing->place.phase),
                      show_plural(standing->tokens, "token"));
    if (standing->node) {
        append_format(&out, ", at the node %s", op_label(node));
        if (node->name.size && !text_equal(node->name, node->op))
            append_format(&out, " (%s)", node->name.bytes);
    } else if (standing->span && !standing->is_loading) {
        append_format(&out, ", at \"%s\"", trace_name(trace, standing->span).bytes);
    }
    if (standing->layer >= 0)
        append_format(&out, " in layer %lld", (long long)standing->layer);
    if (standing->backend && standing->is_on_device)
        append_format(&out, " on %s", trace_name(trace, standing->backend).bytes);
    return out.items;
}

/* "pthread_cond_wait ← run ← main", or NULL. */
static const char *functions_of(const struct thread_state_event *thread, size_t most)
{
    string_builder out = {0};
    for (const char *line = thread->functions.size ? thread->functions.bytes : "";
         *line && most > 0; most--) {
        size_t length = strcspn(line, "\n");
        append_format(&out, "%s%.*s", out.count ? " ← " : "", (int)length, line);
        line += length + (line[length] != '\0');
    }
    return out.items;
}

static struct text wait_of(const struct thread_state_event *thread)
{
    return thread->system_call.size ? thread->system_call : thread->wchan;
}

static const struct thread_state_event *thread_at_work(const struct hang *hang)
{
    vector_each (thread, &hang->threads) {
        if (thread->tid == hang->standing.tid)
            return thread;
    }
    return NULL;
}

static void describe_process(const struct hang *hang, bool is_now, string_builder *out)
{
    const char *is = is_now ? "is" : "was";
    const struct thread_state_event *thread = thread_at_work(hang);
    append_format(out, " Process %llu %s %s.", (unsigned long long)hang->process.pid, is,
                  causes[cause_of(hang)].words);
    if (!hang->is_certain && hang->expected_ns >= 0)
        append_format(out, " At its slowest so far, this work would take %s.",
                      show_duration((double)hang->expected_ns));
    const char *functions = thread ? functions_of(thread, FUNCTIONS_SHOWN) : NULL;
    if (thread && (functions || wait_of(thread).size))
        append_format(out, " Thread %llu %s in %s.", (unsigned long long)thread->tid, is,
                      functions ? functions : wait_of(thread).bytes);
    if (hang->event.unread > 0)
        append_format(out, " What %s sent %s unread.", show_plural(hang->event.unread, "client"),
                      is_now ? "lies" : "lay");
    else if (hang->event.waiting > 1)
        append_format(out, " %s %s waiting.", show_plural(hang->event.waiting, "request"),
                      is_now ? "are" : "were");
}

static void add_facts(const struct hangs *hangs, const struct hang *hang, struct finding *finding)
{
    const struct trace *trace = hangs->trace;
    const struct standing *standing = &hang->standing;
    const struct graph_node *node = &trace->nodes.items[standing->node];
    const struct fact facts[] = {
        {"since_ns", uint_value(hang->since)},
        {"time_ns", uint_value(hang_ns(hangs, hang))},
        {"outcome", string_value(outcome_names[hang->outcome])},
        {"cause", string_value(causes[cause_of(hang)].name)},
        {"pid", uint_value(hang->process.pid)},
        {"tid", value_if(standing->tid, uint_value(standing->tid))},
        {"request", count_value(standing->request)},
        {"model", string_value(trace_model(trace, standing->place.model)->label)},
        {"phase", value_if(standing->is_in_pass,
                           string_value(phase_name((enum phase)standing->place.phase)))},
        {"token", value_if(standing->is_in_pass, count_value(standing->place.token))},
        {"span", value_if(standing->span, text_value(trace_name(trace, standing->span)))},
        {"tensor", value_if(standing->node, label_value(node->name))},
        {"op", value_if(standing->node, label_value(node->op))},
        {"layer", count_value(standing->layer)},
        {"waiting", uint_value(hang->event.waiting)},
        {"unread", uint_value(hang->event.unread)},
    };
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        finding_fact(finding, facts[i].key, facts[i].value);
}

void hangs_add_finding(const struct analysis *analysis, const struct hangs *hangs)
{
    uint64_t count = 0;
    const struct hang *hang = hangs_worst(hangs, &count);
    if (!hang)
        return;
    bool is_now = hang->outcome == OUTCOME_OPEN;
    string_builder message = {0};
    append_format(&message, "%s %s no progress for %s %s %s%s. It %s %s.", subject_of(hang),
                  is_now ? "has made" : "made", show_duration((double)hang_ns(hangs, hang)),
                  is_now ? "since" : "from", moment_of(hangs->trace, hang->since),
                  outcome_words[hang->outcome], is_now ? "stands" : "stood",
                  place_of(hangs->trace, hang));
    describe_process(hang, is_now, &message);
    if (count > 1)
        append_format(&message, " This is the worst of %s.", show_plural(count, "hang"));
    struct finding *finding = result_finding(
        analysis->result, hang->outcome == OUTCOME_WENT_ON ? SEVERITY_WARNING : SEVERITY_ERROR,
        "hang", message.items, causes[cause_of(hang)].hint);
    finding_fact(finding, "hangs", uint_value(count));
    add_facts(hangs, hang, finding);
}

/* The texts are copied, since the hang's own go with its next event. */
static struct value copy_value(struct text text)
{
    return label_value(text_copy(text));
}

static bool stand_alike(const struct thread_state_event *a, const struct thread_state_event *b)
{
    return text_equal(a->state, b->state) && text_equal(wait_of(a), wait_of(b)) &&
           text_equal(a->functions, b->functions);
}

/* For people: the thread that was at work first, and a row for each group that stands alike. */
static void add_groups(struct table *table, const struct hang *hang)
{
    const struct thread_state_event *worker = thread_at_work(hang);
    const struct thread_state_event *all = hang->threads.items;
    bool *is_listed = allocate(hang->threads.count + 1, sizeof *is_listed);
    for (size_t turn = !worker; turn <= hang->threads.count; turn++) {
        const struct thread_state_event *first = turn ? &all[turn - 1] : worker;
        uint64_t count = 0;
        double cpu = 0;
        for (size_t i = 0; i < hang->threads.count; i++) {
            if (is_listed[i] || (turn ? !stand_alike(first, &all[i]) : &all[i] != first))
                continue;
            is_listed[i] = true;
            count++;
            cpu += (double)MAX(all[i].cpu, 0);
        }
        if (count > 0)
            table_add(table,
                      string_value(format("%llu%s", (unsigned long long)first->tid,
                                          count > 1 ? format(" +%s", show_count(count - 1)) : "")),
                      copy_value(first->name), copy_value(first->state), copy_value(wait_of(first)),
                      value_if(first->cpu >= 0, ratio_value(cpu, 1000 * (double)count)),
                      string_value(functions_of(first, FUNCTIONS_LISTED)));
    }
}

struct table *hangs_add_threads(const struct analysis *analysis, const struct hangs *hangs)
{
    static const struct table_column columns[] = {{"tid"},         {"name"},  {"state"},
                                                  {"system_call"}, {"wchan"}, {"cpu_share"},
                                                  {"functions"},   {0}};
    static const struct table_column shown[] = {
        {"threads", "threads"},
        {"name", "name", UNIT_LABEL, true},
        {"state", "state"},
        {"call", "call", UNIT_LABEL, true},
        {"cpu_share", "CPU", UNIT_SHARE},
        {"functions", "in", UNIT_LABEL},
        {0},
    };
    uint64_t count = 0;
    const struct hang *hang = hangs_worst(hangs, &count);
    if (!hang || hang->threads.count == 0)
        return NULL;
    struct table *each = result_table(analysis->result, "hang_threads", NULL, columns);
    vector_each (thread, &hang->threads)
        table_add(each, uint_value(thread->tid), copy_value(thread->name),
                  copy_value(thread->state), copy_value(thread->system_call),
                  copy_value(thread->wchan),
                  value_if(thread->cpu >= 0, ratio_value((double)thread->cpu, 1000)),
                  string_value(functions_of(thread, SIZE_MAX)));
    struct table *groups = result_table(analysis->result, NULL, "threads in the hang", shown);
    groups->rows_shown = THREADS_SHOWN;
    add_groups(groups, hang);
    return groups;
}
