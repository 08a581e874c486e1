/* Runs a command and records it. */
#include "tool/collect/record.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/format/paths.h"
#include "core/python.h"
#include "core/ring/snapshot.h"
#include "tool/base/environment.h"
#include "tool/base/machine.h"
#include "tool/base/units.h"
#include "tool/collect/child.h"
#include "tool/collect/keeper.h"
#include "tool/collect/log_relay.h"
#include "tool/collect/privacy.h"
#include "tool/collect/process_stats.h"
#include "tool/collect/rings.h"
#include "tool/collect/sampler.h"
#include "tool/collect/sensors.h"
#include "tool/dialect/gpu_runtimes.h"
#include "tool/dialect/ollama_log.h"
#include "tool/patch/service.h"
#include "tool/trace/kept_folder.h"
#include "tool/verify/listener.h"

/* Helpers such as Python's resource tracker end just after their parent, and need no words. */
static const uint64_t SILENT_WAIT_NS = 300000000;

static void note(struct trace_file *file, enum event_kind kind, const void *fields)
{
    writer_note(file->writer, 0, clock_elapsed(&file->clock), kind, fields);
}

static void warn(struct trace_file *file, const char *code, const char *message, const char *hint)
{
    note(file, EVENT_NOTICE,
         &(struct notice_event){text_of(code), true, text_of(message), text_of(hint)});
}

static struct recording_event describe_recording(const struct record_settings *settings)
{
    return (struct recording_event){
        .version = text_of(SONDE_VERSION),
        .command = text_of(describe_command(settings->command, !settings->session.omit_content)),
        .environment = text_of(describe_environment(environ)),
        .unix_ns = clock_ns(CLOCK_REALTIME),
        .cpu = text_of(machine_cpu()),
        .cpus = machine_cpus(),
        .kernel = text_of(machine_kernel()),
        .host = text_of(machine_name()),
    };
}

struct service {
    const struct record_settings *settings;
    struct trace_file *file;
    const struct recording_event *description;
    struct rings *rings;
    struct child *child;
    struct keeper *keeper;   /* NULL without --keep */
    struct sampler *sampler; /* NULL without --stacks */
    struct log_relay log;
    struct sensors *sensors; /* NULL without --gpu */
    enum trigger trigger;
};

static void write_snapshot(void *context)
{
    const struct service *service = context;
    char path[PATH_MAX];
    if (!path_for_snapshot(service->file->wanted, path))
        fail("cannot name a snapshot of %s: the name is too long", service->file->wanted);
    struct trace_file *file = trace_file_create(path);
    file->clock = service->file->clock;
    note(file, EVENT_RECORDING, service->description);
    snapshot_explain(service->trigger, file->writer, &file->clock);
    sampler_snapshot(service->sampler, file->writer);
    rings_snapshot(service->rings, file->writer);
    trace_file_close(file, true, true);
    if (file->error)
        fail("cannot write %s: %s", path, strerror(file->error));
    service->settings->tell(
        format("wrote the snapshot %s %s", path, trigger_reason(service->trigger)));
}

static void serve_requests(struct service *service)
{
    unsigned *signals = service->child->user_signals;
    for (; signals[1] > 0; signals[1]--) {
        bool is_paused = rings_toggle_pause(service->rings);
        sampler_pause(service->sampler, is_paused);
        service->settings->tell(is_paused ? "paused" : "recording");
    }

    service->trigger = rings_trigger(service->rings);
    if (signals[0] > 0 && !service->settings->session.overwrite)
        service->settings->tell("SIGUSR1 takes a snapshot only under --ring");
    else if (signals[0] > 0 && service->trigger == TRIGGER_NONE)
        service->trigger = TRIGGER_REQUEST;
    signals[0] = 0;
    struct failure failure;
    if (service->trigger != TRIGGER_NONE && !job_run(write_snapshot, service, &failure)) {
        rings_snapshot(service->rings, NULL);
        service->settings->tell(failure.message);
    }
}

/* One round, and a rest of `most_ms` at most. Returns whether a signal came. */
static bool serve(struct service *service, uint64_t most_ms)
{
    struct child *child = service->child;
    struct pollfd watched[] = {{child->signals, POLLIN, 0},
                               {rings_descriptor(service->rings), POLLIN, 0},
                               {service->log.entries, POLLIN, 0}};
    if (child->group_was_continued)
        rings_note_group_stop(service->rings);
    child->group_was_continued = false;
    log_relay_serve(&service->log, service->file);
    sensors_serve(service->sensors, service->file);
    int timeout = rings_serve(service->rings);
    serve_requests(service);
    if (service->keeper) {
        if (keeper_serve(service->keeper, service->rings))
            sampler_restate(service->sampler);
        child->descendants.reducer = keeper_reducer(service->keeper);
        sampler_leave_out(service->sampler, child->descendants.reducer);
    }
    sampler_poll(service->sampler, watched, COUNT_OF(watched),
                 (int)MIN((uint64_t)MAX(timeout, 0), most_ms));
    if (watched[0].revents)
        child_attend(child);
    return watched[0].revents;
}

static void serve_until(struct service *service, uint64_t deadline, struct orphans *orphans)
{
    for (uint64_t now = 0; orphans->count > 0 && !service->child->was_told_to_stop &&
                           (now = clock_ns(CLOCK_MONOTONIC)) < deadline;) {
        if (serve(service, (deadline - now) / 1000000 + 1))
            *orphans = descendants_orphans(&service->child->descendants);
    }
    if (orphans->count > 0) /* they may have other names by now */
        *orphans = descendants_orphans(&service->child->descendants);
}

/* Returns whether it left no process running. If it did, its status says nothing of the run. */
static bool serve_command(struct service *service)
{
    while (!service->child->has_ended)
        serve(service, UINT64_MAX);
    return descendants_orphans(&service->child->descendants).count == 0;
}

/* Goes on recording what the program has left behind. Returns those that still run. */
static struct orphans wait_for_descendants(struct service *service)
{
    struct child *child = service->child;
    struct orphans orphans = descendants_orphans(&child->descendants);
    /* Whoever told the program to stop, such as `timeout`, may not say so twice. */
    uint64_t wait_ns = service->settings->wait_ns;
    wait_ns = child->was_told_to_stop ? MIN(wait_ns, USUAL_WAIT_NS) : wait_ns;
    child->was_told_to_stop = false;
    if (orphans.count == 0 || wait_ns == 0)
        return orphans;

    uint64_t began = clock_ns(CLOCK_MONOTONIC);
    if (orphans.share_our_group)
        child_shield_orphans(child);
    serve_until(service, began + MIN(wait_ns, SILENT_WAIT_NS), &orphans);
    if (orphans.count > 0 && wait_ns > SILENT_WAIT_NS && !child->was_told_to_stop)
        service->settings->tell(
            wait_ns == ENDLESS_WAIT_NS
                ? format("the command has ended; waiting for %s\nCtrl-C ends the wait.",
                         orphans.names)
                : format("the command has ended; waiting up to %s for %s\nCtrl-C ends the wait. "
                         "`--wait all` waits until the last process ends.",
                         show_duration((double)wait_ns), orphans.names));
    serve_until(service, began + MIN(wait_ns, UINT64_MAX - began), &orphans);
    child_end_shield(child);
    if (orphans.count > 0)
        service->settings->tell(format("stopped waiting, and left %s running", orphans.names));
    return orphans;
}

/* Ends what watches from outside. Returns whether the trace has samples of call stacks. */
static bool finish_observers(struct service *service)
{
    bool has_samples = sampler_finish(service->sampler);
    log_relay_finish(&service->log, service->file);
    sensors_finish(service->sensors, service->file);
    return has_samples;
}

static void explain_signals(const struct record_settings *settings)
{
    if (!settings->takes_user_signals)
        return;
    const char *pause = format("`kill -USR2 %d` %s", getpid(),
                               settings->session.paused ? "starts recording, and pauses it again"
                                                        : "pauses and resumes");
    settings->tell(settings->session.overwrite
                       ? format("`kill -USR1 %d` takes a snapshot; %s", getpid(), pause)
                       : pause);
}

static const char WAIT_LONGER[] =
    "Record with `--wait all`, which goes on until the last process ends.";

static struct diagnosis explain_silence(struct program *program, const struct orphans *left,
                                        bool patches)
{
    program_look_inside(program);
    if (program->is_patched && !patches)
        return (struct diagnosis){"static-ggml",
                                  format("%s links ggml statically or hides it.", program->path),
                                  "Record without --no-patch.", true};
    struct diagnosis obstacle = program->path ? program_diagnose(program) : (struct diagnosis){0};
    if (left->count > 0 && !obstacle.is_certain)
        return (struct diagnosis){
            "still-running",
            format("The command left %s running, which had not yet loaded a model or reached a "
                   "span.",
                   left->names),
            WAIT_LONGER, true};
    if (obstacle.code)
        return obstacle;
    if (program->is_ollama)
        return (struct diagnosis){"nothing-recorded", "Ollama computed nothing in this command.",
                                  "Only its server computes. Record `ollama serve`, and send that "
                                  "your requests (docs/ollama.md).",
                                  true};
    return (struct diagnosis){"nothing-recorded",
                              "The program ended before it loaded a model or reached a span.",
                              "Its own output may say why.", true};
}

static void note_outcome(struct trace_file *file, struct rings_outcome outcome, bool began_paused)
{
    if (outcome.refused > 0)
        warn(file, "unrecorded-processes",
             format("Could not record %s: %s.", show_plural(outcome.refused, "process"),
                    strerror(outcome.refusal)),
             "A protocol error means that it loads libsonde from another version of Sonde.");
    if (outcome.still_running > 0)
        warn(file, "still-running",
             format("%s outlived the command, and went on unrecorded.",
                    show_plural(outcome.still_running, "process")),
             WAIT_LONGER);
    if (began_paused && !outcome.was_toggled)
        warn(file, "never-resumed", "The recording began paused, and no signal resumed it.",
             "Send SIGUSR2 to `sonde record` when the part that matters begins.");
}

/* Returns why nothing was recorded, if that is so. */
static struct diagnosis note_silence(struct trace_file *file, struct diagnosis obstacle,
                                     struct rings_outcome outcome, bool has_samples)
{
    if (outcome.processes == 0 && !has_samples) {
        warn(file, obstacle.code, format(NOTHING_RECORDED " %s", obstacle.message), obstacle.hint);
        return obstacle;
    }
    note(
        file, EVENT_NOTICE,
        &(struct notice_event){
            text_of(obstacle.code), obstacle.is_certain,
            text_of(format(
                "%s %s",
                has_samples ? "Call stacks were sampled, but no tokens or operations were recorded."
                            : ONLY_IO_RECORDED,
                obstacle.message)),
            text_of(obstacle.hint)});
    return (struct diagnosis){0};
}

/* An allocator that the user preloads must lie behind the heap probe. */
static gpu_offers add_probes(const struct record_settings *settings, environment *variables)
{
    environment_preload(variables, probe_path("ggml"), false);
    if (settings->records_io)
        environment_preload(variables, probe_path("io"), false);
    if (settings->session.heap)
        environment_preload(variables, probe_path("heap"), true);
    if (settings->session.experiment_ns)
        environment_preload(variables, probe_path("causal"), false);
    return settings->session.gpu ? gpu_offer_probes(variables) : (gpu_offers){0};
}

static void add_variables(const struct record_settings *settings, const struct session *session,
                          environment *variables)
{
    char text[SESSION_TEXT_SIZE];
    session_print(session, text);
    environment_set(variables, SESSION_VARIABLE, text);
    for (const struct variable *variable = settings->variables; variable->name; variable++) {
        if (variable->value)
            environment_set(variables, variable->name, variable->value);
    }
}

static void discard_unless_started(void *context)
{
    struct trace_file **unstarted = context;
    if (*unstarted)
        trace_file_discard(*unstarted);
}

/* To open a named pipe is to wait for its reader, which a signal must still be able to end. Returns
 * a descriptor that holds the reader until the trace is open, or -1. */
static int await_reader(const struct record_settings *settings)
{
    struct stat status;
    bool is_pipe = stat(settings->path, &status) == 0 && S_ISFIFO(status.st_mode);
    return is_pipe && !settings->keep_bytes ? open(settings->path, O_WRONLY | O_CLOEXEC) : -1;
}

static struct trace_file *create_file(const char *path, struct recording_event *description)
{
    if (kept_folder_of(path))
        fail("%s is a recording that was made with --keep; add that flag to go on with it, or "
             "choose another name with -o",
             path);
    struct trace_file *file = trace_file_create(path);
    description->clock = text_of(clock_name(file->clock.source));
    note(file, EVENT_RECORDING, description);
    return file;
}

static void begin_file(const struct record_settings *settings, struct trace_file *file,
                       const gpu_offers *offers)
{
    vector_each (offer, offers)
        note(file, EVENT_GPU_PROBE, offer);
    if (settings->session.verify)
        note(file, EVENT_VERIFIED, &(struct verified_event){0});
    writer_flush(file->writer);
    if (settings->on_file)
        settings->on_file(settings->context, file->descriptor);
}

/* Returns the status that a shell would give. */
static int note_ending(struct trace_file *file, struct child *child, struct rings_outcome outcome)
{
    bool killed = WIFSIGNALED(child->status);
    struct exit_event ending = {killed ? UNKNOWN : WEXITSTATUS(child->status),
                                killed ? WTERMSIG(child->status) : UNKNOWN};
    /* A program that wrote over its ring spoils the block that it is in. */
    writer_flush(file->writer);
    process_stats_add(&child->totals, &child->descendants.totals);
    child->totals.own_read = outcome.own_read;
    child->totals.own_written = outcome.own_written;
    /* The kernel tells a process's totals as it ends. Its launcher's alone would mislead. */
    if (outcome.still_running == 0)
        note(file, EVENT_TOTALS, &child->totals);
    note(file, EVENT_EXIT, &ending);
    return (int)(killed ? 128 + ending.signal : ending.status);
}

struct recording record(const struct record_settings *settings)
{
    struct program program = program_find(settings->command[0]);
    environment variables = environment_inherit();
    gpu_offers offers = program.is_foreign ? (gpu_offers){0} : add_probes(settings, &variables);
    int held_pipe = await_reader(settings);
    struct recording_event description = describe_recording(settings);

    struct child *child = child_prepare();
    struct trace_file **unstarted = NEW(struct trace_file *);
    struct keeper *keeper = settings->keep_bytes
                                ? keeper_open(settings->path, settings->keep_bytes,
                                              settings->session.lossless, settings->tell)
                                : NULL;
    struct trace_file *file =
        keeper ? keeper_begin(keeper, &description) : create_file(settings->path, &description);
    if (held_pipe >= 0)
        close(held_pipe);
    *unstarted = keeper ? NULL : file;
    defer(discard_unless_started, unstarted);
    begin_file(settings, file, &offers);

    struct session session = settings->session;
    session_set_clock(&session, &file->clock);
    struct rings *rings = rings_listen(&session, file->writer, &file->clock);
    if (session.verify)
        listener_start(&session, settings->path);
    struct patch_service *patcher = settings->patches ? patch_service_listen(&session) : NULL;
    add_variables(settings, &session, &variables);
    program.leaves_python_alone = !strcmp(environment_get(&variables, PYTHON_VARIABLE), PYTHON_OFF);
    child->keeps_user_signals = settings->takes_user_signals;
    child->adopts_orphans = settings->wait_ns > 0;
    explain_signals(settings);
    struct log_relay log = !session.overwrite && command_serves_ollama(settings->command)
                               ? log_relay_start(child)
                               : (struct log_relay){-1};
    struct sampler *sampler = settings->samples_stacks ? sampler_open(&session, file->writer,
                                                                      &file->clock, settings->tell)
                                                       : NULL;
    child_start(child, settings->command, variables.items);
    if (child->start_error && keeper) {
        trace_file_close(file, false, false);
        keeper_finish(keeper);
    }
    if (child->start_error)
        return (struct recording){.start_error = child->start_error};
    *unstarted = NULL;
    if (patcher)
        patch_service_start(patcher);
    struct service service = {settings, file, &description, rings, child, keeper, sampler, log};
    service.sensors = sensors_start(&session);
    bool left_nothing = serve_command(&service);
    struct orphans left = wait_for_descendants(&service);
    bool has_samples = finish_observers(&service);
    struct rings_outcome outcome = rings_finish(rings);

    struct recording recording = {.status = note_ending(file, child, outcome), .file = file};
    note_outcome(file, outcome, session.paused);
    bool saw_no_runtime =
        outcome.marked == 0 &&
        (!(session.heap || (session.gpu && !session.verify)) || outcome.processes == 0);
    if (saw_no_runtime && outcome.refused == 0)
        recording.obstacle = note_silence(file, explain_silence(&program, &left, settings->patches),
                                          outcome, has_samples);
    trace_file_close(file, outcome.processes > 0 || has_samples,
                     recording.status == 0 && left_nothing && !saw_no_runtime &&
                         !patch_service_has_declined(patcher));
    if (keeper)
        keeper_finish(keeper);
    child_release_signals(child);
    return recording;
}
