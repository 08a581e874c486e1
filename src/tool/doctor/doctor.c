/* The checks of `sonde doctor`. */
#include "tool/doctor/doctor.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include <sonde/base.h>

#include "core/perf_counters.h"
#include "core/ring/clock.h"
#include "core/small_file.h"
#include "tool/analysis/roofline/roofline.h"
#include "tool/base/machine.h"
#include "tool/base/perf_events.h"
#include "tool/base/units.h"
#include "tool/dialect/gpu_runtimes.h"
#include "tool/doctor/program.h"
#include "tool/doctor/python.h"

static void add_check(struct table *table, const char *check, bool available, const char *detail)
{
    table_add(table, string_value(check), bool_value(available), string_value(detail));
}

static double clock_cost_ns(enum clock_source source)
{
    enum {
        READS = 1000,
        TRIES = 10
    };
    uint64_t least = UINT64_MAX;
    for (int try = 0; try < TRIES; try++) {
        uint64_t start = clock_ns(CLOCK_MONOTONIC);
        for (int i = 0; i < READS; i++)
            __asm__ volatile("" : : "r"(clock_ticks(source)));
        uint64_t took = clock_ns(CLOCK_MONOTONIC) - start;
        least = MIN(least, took);
    }
    return (double)least / READS;
}

static void check_machine(struct result *result, struct table *table)
{
    enum clock_source source = clock_start().source;
    double cost = clock_cost_ns(source);
    result_fact(result, "version", string_value(SONDE_VERSION));
    result_fact(result, "cpu", label_value(text_of(machine_cpu())));
    result_fact(result, "cpus", count_value(machine_cpus()));
    result_fact(result, "kernel", label_value(text_of(machine_kernel())));
    result_fact(result, "clock", string_value(clock_name(source)));
    result_fact(result, "clock_read_ns", real_value(cost));
    result_headline(result, "Sonde " SONDE_VERSION, machine_cpu(),
                    machine_cpus() > 0 ? show_plural((uint64_t)machine_cpus(), "CPU") : NULL,
                    machine_kernel());

    add_check(table, "fast clock", source == CLOCK_SOURCE_COUNTER,
              format("%s, %s a read", clock_name(source), show_duration(cost)));
    if (source != CLOCK_SOURCE_COUNTER)
        result_finding(result, SEVERITY_NOTE, "slow-clock",
                       "The kernel does not use the CPU's counter, or SONDE_CLOCK is set, so each "
                       "event costs more.",
                       "See /sys/devices/system/clocksource/clocksource0/current_clocksource.");

    int file = memfd_create("sonde-doctor", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    const char *problem = file < 0 ? strerror(errno) : NULL;
    if (file >= 0)
        close(file);
    add_check(table, "shared memory", !problem, problem ? problem : "memfd");
    if (problem)
        result_finding(result, SEVERITY_ERROR, "no-shared-memory",
                       format("memfd_create fails: %s.", problem),
                       "Allow that system call in the container's or the service's filter.");
    add_check(table, "ggml probe", true, probe_path("ggml"));
    add_check(table, "I/O probe", true, probe_path("io"));
    add_check(table, "heap probe", true, probe_path("heap"));
}

static void check_kernel(struct table *table)
{
    static const struct {
        const char *check;
        const char *path;
    } files[] = {{"I/O totals", "/proc/self/io"}, {"waits for a CPU", "/proc/self/schedstat"}};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        char text[8];
        add_check(table, files[i].check, small_file_read(files[i].path, text, sizeof text) > 0,
                  files[i].path);
    }
    struct perf_counters counters;
    int error = perf_counters_open(&counters);
    if (!error)
        perf_counters_close(counters);
    add_check(table, "cache counters", !error, error ? perf_counters_problem(error) : "--counters");
    error = perf_sampling_error(&(bool){false});
    add_check(table, "call stacks", !error,
              error ? format("%s %s", perf_explain(error).cause, perf_explain(error).remedy)
                    : "--stacks");
}

static void check_gpus(struct table *table)
{
    environment variables = environment_inherit();
    gpu_offers offers = gpu_offer_probes(&variables);
    vector_each (offer, &offers)
        add_check(table, offer->runtime.bytes, offer->remark.size == 0,
                  offer->remark.size ? offer->remark.bytes : "--gpu");
}

static void check_roofline(struct result *result, struct table *checks, bool measures)
{
    static const struct table_column columns[] = {
        {"threads", "threads"},
        {"bytes_per_s", "memory", UNIT_BYTE_RATE},
        {"flops_per_s", "compute, in f32", UNIT_FLOP_RATE},
        {0}};
    const char *path = roofs_path(text_of(machine_cpu()));
    if (measures && !path)
        fail("there is nowhere to keep the roofline; set HOME or XDG_CACHE_HOME");
    bool was_busy = false;
    if (measures)
        roofs_store(path, roofs_measure(&was_busy));
    if (was_busy)
        result_finding(result, SEVERITY_WARNING, "busy-machine",
                       "Other programs or a CPU quota held the measurement back, so these limits "
                       "are lower than the machine's.",
                       "Run `sonde doctor --roofline` again while the machine is idle.");
    roofs all = roofs_load(path);
    add_check(checks, "roofline", all.count > 0, all.count ? path : "sonde doctor --roofline");
    struct table *table =
        result_table(result, "roofline", "the most that this machine does", columns);
    vector_each (roof, &all)
        table_add(table, uint_value(roof->threads), uint_value(roof->bytes_per_s),
                  uint_value(roof->flops_per_s));
}

static void check_libraries(struct table *table, struct program *program, bool reachable)
{
    if (program->is_ollama)
        program->llama = program->ggml = "in Ollama's runners; in 0.24, only on the CPU";
    add_check(table, "tokens (llama.cpp)", reachable && program->llama, program->llama);
    add_check(table, "operations (ggml)", reachable && program->ggml,
              !program->ggml && program->unhooked.code ? "linked statically" : program->ggml);
    if (program->is_patched)
        add_check(table, "hooks in memory", reachable, "--no-patch leaves them out");
    if (program->whisper)
        add_check(table, "steps (whisper.cpp)", reachable, program->whisper);
    add_check(table, "own spans (libsonde)", reachable && program->sonde, program->sonde);
}

/* What Python links says nothing of what it will import. */
static struct diagnosis check_python(struct table *table, const struct program *program)
{
    struct python_survey survey = python_survey(program);
    add_check(table, "Python", survey.version, survey.version);
    vector_each (package, &survey.packages)
        add_check(table, package->name, package->is_recorded, package->detail);
    return survey.obstacle;
}

static void check_program(struct result *result, struct table *table, const char *command)
{
    struct program program = program_find(command);
    if (!program.path)
        fail("cannot examine %s: %s", command,
             strchr(command, '/') && access(command, F_OK) == 0 ? "it is not an executable file"
                                                                : "there is no such command");
    program_look_inside(&program);
    struct diagnosis obstacle = program_diagnose(&program);
    bool reachable = !program.is_static && !program.is_privileged && !program.is_foreign;
    result_fact(result, "program", string_value(program.path));
    add_check(table, "preloading", reachable,
              program.interpreter ? format("%s, run by %s", program.path, program.interpreter)
                                  : program.path);
    if (program.python && obstacle.code && !obstacle.is_certain)
        obstacle = check_python(table, &program);
    else
        check_libraries(table, &program, reachable);
    result_fact(result, "recordable",
                value_if(!obstacle.code || obstacle.is_certain, bool_value(!obstacle.code)));
    if (obstacle.code)
        result_finding(result, obstacle.is_certain ? SEVERITY_ERROR : SEVERITY_WARNING,
                       obstacle.code, obstacle.message, obstacle.hint);
    else
        result->next = format("sonde record -- %s %s", shell_quoted(command),
                              program.is_ollama ? "serve" : "…");
}

struct result *doctor(char *const *command, bool measures_roofline)
{
    static const struct table_column columns[] = {
        {"check", "check"}, {"available", "available"}, {"detail", "detail", UNIT_LABEL}, {0}};
    struct result *result = NEW(struct result);
    struct table *table = result_table(result, "checks", "what can be recorded", columns);
    check_machine(result, table);
    check_kernel(table);
    check_gpus(table);
    check_roofline(result, table, measures_roofline);
    if (command[0])
        check_program(result, table, command[0]);
    else
        result->next = "sonde doctor COMMAND";
    result_sort_findings(result);
    return result;
}
