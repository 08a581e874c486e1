/* Sends a trace's requests in batches: from a finished file, or as it grows. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tool/analysis/report/views.h"
#include "tool/base/files.h"
#include "tool/base/units.h"
#include "tool/export/otlp/http.h"
#include "tool/export/otlp/messages.h"
#include "tool/export/otlp/otlp.h"

enum {
    LARGEST_BATCH = 1 << 20, /* bytes, after which it goes */
    LOW_PRIORITY = 10,
    POLL_MS = 250,
    GRACE_MS = 1000
};

struct sender {
    struct otel_run run;
    FILE *file;          /* or */
    struct http *traces; /* these two, each NULL if it is off */
    struct http *metrics;
    void (*tell)(const char *message);
    bool is_live; /* so that a batch that cannot be sent is no reason to stop */
    proto batch;
    proto body;
    size_t spans; /* in the batch */
    uint64_t requests;
    uint64_t sampled_requests;
    uint64_t all_spans;
    uint64_t lost_spans;
    uint64_t rejected_spans;
    bool has_told_warning;
    struct histograms *histograms;
    uint64_t histograms_sent; /* at this time in the trace */
};

static struct text wrapped(struct sender *sender)
{
    sender->body.count = 0;
    wrap_batch(&sender->body, &sender->run, built(&sender->batch));
    sender->batch.count = 0;
    return built(&sender->body);
}

/* Only the first of each kind of trouble is told. */
static void note_delivery(struct sender *sender, struct delivery delivery)
{
    if (!delivery.was_taken && !sender->is_live)
        fail("cannot send the spans: %s", delivery.words);
    if (!delivery.was_taken) {
        if (sender->lost_spans == 0)
            sender->tell(format("cannot send spans: %s\nThe recording goes on.", delivery.words));
        sender->lost_spans += sender->spans;
    } else if (delivery.rejected) {
        if (sender->rejected_spans == 0)
            sender->tell(
                format("sent %s, and %s", show_plural(sender->spans, "span"), delivery.words));
        sender->rejected_spans += MIN(delivery.rejected, sender->spans);
    } else if (delivery.words && !sender->has_told_warning) {
        sender->tell(delivery.words);
        sender->has_told_warning = true;
    }
}

static void send_spans(struct sender *sender)
{
    if (sender->spans == 0)
        return;
    struct text body = wrapped(sender);
    if (sender->traces)
        note_delivery(sender, http_post(sender->traces, body));
    if (sender->file)
        fwrite(body.bytes, 1, body.size, sender->file);
    sender->all_spans += sender->spans;
    sender->spans = 0;
}

/* Many back ends take only spans, so this never fails, and is tried no more where it is unknown. */
static void send_histograms(struct sender *sender)
{
    send_spans(sender);
    sender->histograms_sent = sender->run.trace->duration;
    if (!sender->metrics || !add_histograms(&sender->batch, &sender->run, sender->histograms))
        return;
    struct delivery delivery = http_post(sender->metrics, wrapped(sender));
    bool is_unknown = delivery.status == 404 || delivery.status == 405;
    if (delivery.words && sender->lost_spans == 0)
        sender->tell(format(
            "%s: %s%s",
            delivery.was_taken ? "sent the histograms' data points" : "cannot send the histograms",
            delivery.words, is_unknown ? "\nOTEL_METRICS_EXPORTER=none turns them off." : ""));
    sender->metrics = is_unknown ? NULL : sender->metrics;
}

static void tell_if_no_spans_go(const struct sender *sender)
{
    const struct otel_settings *settings = sender->run.settings;
    const char *why = sender->file ? NULL : settings->traces.why_off;
    why = why ?: settings->why_none_sampled;
    if (why)
        sender->tell(format("no spans are %s, because %s%s", sender->file ? "written" : "sent", why,
                            settings->metrics.url && !sender->file
                                ? "\nThat does not apply to the histograms, which "
                                  "OTEL_METRICS_EXPORTER=none turns off."
                                : ""));
}

static const char *rejection(const struct sender *sender)
{
    return format("the back end rejected %s of %s", show_count(sender->rejected_spans),
                  show_plural(sender->all_spans, "span"));
}

static void take_request(void *state, const struct served *request)
{
    struct sender *sender = state;
    sender->requests++;
    histograms_count(sender->histograms, request);
    size_t added = add_spans(&sender->batch, &sender->run, request);
    sender->spans += added;
    sender->sampled_requests += added > 0;
    if (sender->spans + 3 > sender->run.settings->batch_size || sender->batch.count > LARGEST_BATCH)
        send_spans(sender);
}

static void send_trace(struct sender *sender, struct trace *trace, struct window window)
{
    const struct otel_settings *settings = sender->run.settings;
    sender->run.trace = trace;
    sender->histograms = histograms_new();
    if (!sender->file) {
        sender->traces = settings->traces.url ? http_open(&settings->traces) : NULL;
        sender->metrics = settings->metrics.url ? http_open(&settings->metrics) : NULL;
    }
    serving_begin(trace,
                  (struct served_sink){take_request, sender, window, settings->captures_text});
    trace_read(trace);
}

void export_otlp(const struct export_job *job)
{
    struct otel_settings settings = otel_settings(job->tell);
    const char *path = job->trace->path;
    struct sender sender = {
        {&settings}, job->output->path ? job->output->stream : NULL, .tell = job->tell};
    tell_if_no_spans_go(&sender);
    if (file_size(path) >= 0) /* a pipe can be read only once */
        sender.run.analysis = analyze(path, &brief_view, &(struct query){0});
    send_trace(&sender, job->trace, job->window);
    if (sender.requests == 0 && !trace_selection_problem(job->trace))
        fail("%s has no requests%s; they come from llama.cpp, or from an engine that marks its "
             "batches",
             path, job->window.time.is_set || job->window.tokens.is_set ? " in that window" : "");
    send_histograms(&sender);
    if (sender.rejected_spans > 0)
        fail("%s", rejection(&sender));
    if (!sender.traces || settings.why_none_sampled)
        return;
    const char *all = show_plural(sender.requests, "request");
    job->tell(sender.sampled_requests == sender.requests
                  ? format("sent %s", all)
                  : format("sent %s of %s; the sampler passed over the rest",
                           show_count(sender.sampled_requests), all));
}

struct relay {
    struct otel_settings settings;
    struct sender sender;
    int trace;
    int link; /* each side sees the other's end close */
    pid_t pid;
};

struct relay *relay_prepare(void (*tell)(const char *message))
{
    struct relay *relay = NEW(struct relay);
    relay->settings = otel_settings(tell);
    relay->sender = (struct sender){{&relay->settings}, .tell = tell, .is_live = true};
    tell_if_no_spans_go(&relay->sender);
    http_load();
    return relay;
}

static bool wait_for_more(void *state)
{
    struct relay *relay = state;
    struct sender *sender = &relay->sender;
    send_spans(sender);
    if (sender->run.trace->duration - sender->histograms_sent >=
        relay->settings.metric_interval_ms * 1000000)
        send_histograms(sender);
    return poll(&(struct pollfd){relay->link, POLLIN}, 1, POLL_MS) <= 0;
}

static void follow(void *state)
{
    struct relay *relay = state;
    struct sender *sender = &relay->sender;
    struct trace *trace = trace_new(format("/proc/self/fd/%d", relay->trace));
    trace->follower = (struct follower){wait_for_more, relay};
    send_trace(sender, trace, (struct window){0});
    send_histograms(sender);
    if (sender->rejected_spans > 0)
        sender->tell(rejection(sender));
    if (sender->lost_spans > 0)
        fail("%s could not be sent", show_plural(sender->lost_spans, "span"));
    if (trace->history.lost_parts > 0)
        fail("%s of the recording went before the requests there were sent",
             show_plural(trace->history.lost_parts, "part"));
}

/* It keeps the recorder's signals blocked, so that Ctrl-C does not lose the last requests. */
void relay_start(void *state, int trace)
{
    struct relay *relay = state;
    struct stat status;
    int ends[2];
    if (fstat(trace, &status) != 0 || !S_ISREG(status.st_mode))
        fail("--otlp reads the trace as it grows, so that must be a regular file");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0 || (relay->pid = fork()) < 0)
        fail("cannot start the process for --otlp: %s", strerror(errno));
    relay->trace = trace;
    relay->link = ends[relay->pid == 0];
    close(ends[relay->pid != 0]);
    if (relay->pid > 0)
        return;
    /* It may outlive the recorder, and must not hold the lock of a --keep folder then. */
    for (int file = 0; file < ends[1]; file++) {
        if (file != STDERR_FILENO && file != trace)
            close(file);
    }
    open("/dev/null", O_RDONLY);
    open("/dev/null", O_WRONLY);
    struct failure failure;
    setpriority(PRIO_PROCESS, 0, LOW_PRIORITY);
    bool has_sent = job_run(follow, relay, &failure);
    if (!has_sent)
        relay->sender.tell(failure.message);
    _exit(!has_sent);
}

/* No limit on an export must not keep the program's exit status from whoever waits for it. */
static uint64_t patience_with(const struct endpoint *endpoint)
{
    return endpoint->url && endpoint->timeout_ms == 0 ? USUAL_TIMEOUT_MS : endpoint->timeout_ms;
}

void relay_finish(struct relay *relay)
{
    shutdown(relay->link, SHUT_WR);
    uint64_t patience =
        MAX(patience_with(&relay->settings.traces), patience_with(&relay->settings.metrics));
    if (poll(&(struct pollfd){relay->link, POLLIN}, 1, (int)MIN(patience + GRACE_MS, INT_MAX)) <= 0)
        kill(relay->pid, SIGKILL);
    int status = 0;
    waitpid(relay->pid, &status, 0);
    close(relay->link);
    if (status != 0)
        relay->sender.tell("not all was sent, but the trace is whole\n`sonde export TRACE --format "
                           "otlp` sends it again, with the same ids.");
}
