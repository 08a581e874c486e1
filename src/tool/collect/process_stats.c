/* Reads /proc and the cgroup file system. */
#include "tool/collect/process_stats.h"

#include <dirent.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/ring/clock.h"
#include "core/small_file.h"

enum {
    MOST_THREADS = 1024,
    TEXT_SIZE = 2048,
    /* Most processes have no quota, and finding that out takes two files for each level of groups.
     * So it is done rarely, unless the threads have been queued, as a quota would make them. */
    SAMPLES_PER_QUOTA_SEARCH = 8,
    NOTABLY_QUEUED_NS = 10000000
};

/* Places among the words of /proc/PID/stat after the name, and of /proc/PID/statm. */
enum {
    STAT_MINOR_FAULTS = 7,
    STAT_MAJOR_FAULTS = 9,
    STATM_RESIDENT = 1,
    STATM_SHARED = 2
};

static const char *read_at(char text[TEXT_SIZE], const char *folder, const char *name)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    small_file_read(path, text, TEXT_SIZE);
    return text;
}

/* The kernel keeps these by thread only, so one that ends takes its part away. */
static void sample_threads(const char *process, struct system_event *sample)
{
    char folder[64];
    char text[TEXT_SIZE];
    snprintf(folder, sizeof folder, "%s/task", process);
    DIR *threads = opendir(folder);
    if (!threads)
        return;
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    const struct dirent *entry = NULL;
    for (int seen = 0; seen < MOST_THREADS && (entry = readdir(threads)); seen++) {
        pid_t tid = (pid_t)number_in(entry->d_name, 0);
        cpu_set_t own;
        if (tid > 0 && sched_getaffinity(tid, sizeof own, &own) == 0)
            CPU_OR(&allowed, &allowed, &own);
        snprintf(folder, sizeof folder, "%s/task/%d", process, tid);
        if (tid <= 0 || number_in(read_at(text, folder, "schedstat"), 2) <= 0)
            continue;
        sample->cpu_ns = MAX(sample->cpu_ns, 0) + number_in(text, 0);
        sample->queued_ns = MAX(sample->queued_ns, 0) + number_in(text, 1);
        sample->switches = MAX(sample->switches, 0) + number_in(text, 2);
    }
    closedir(threads);
    sample->cpus = CPU_COUNT(&allowed) > 0 ? CPU_COUNT(&allowed) : UNKNOWN;
}

/* Keeps the group's figures if its quota is the tightest so far. Both versions are tried. */
static void sample_group(const char *folder, struct system_event *sample)
{
    char text[TEXT_SIZE];
    int64_t allowed = number_in(read_at(text, folder, "cpu.max"), 0);
    int64_t period = number_in(text, 1);
    if (!text[0] && (allowed = number_in(read_at(text, folder, "cpu.cfs_quota_us"), 0)) > 0)
        period = number_in(read_at(text, folder, "cpu.cfs_period_us"), 0);
    if (allowed <= 0 || period <= 0 ||
        (sample->quota > 0 && allowed * 1000 / period >= sample->quota))
        return;
    sample->quota = allowed * 1000 / period;
    int64_t us = number_named(read_at(text, folder, "cpu.stat"), "throttled_usec");
    sample->throttled_ns = us >= 0 ? us * 1000 : number_named(text, "throttled_time");
}

/* Each line is ID:CONTROLLERS:PATH. Version 1 names the controller, and then has precedence. */
static bool find_group(char *lines, char folder[PATH_MAX])
{
    folder[0] = '\0';
    for (char *line = NULL; (line = strsep(&lines, "\n"));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (line && !controllers[0] && !folder[0])
            snprintf(folder, PATH_MAX, "/sys/fs/cgroup%s", line);
        while (line && controllers) {
            if (strcmp(strsep(&controllers, ","), "cpu") == 0)
                snprintf(folder, PATH_MAX, "/sys/fs/cgroup/cpu%s", line);
        }
    }
    return folder[0] != '\0';
}

/* A quota binds all groups below it. A container may see only the top of its path. */
static void sample_groups(const char *process, struct system_event *sample)
{
    char text[TEXT_SIZE];
    char folder[PATH_MAX];
    read_at(text, process, "cgroup");
    if (!find_group(text, folder))
        return;
    for (; strlen(folder) >= strlen("/sys/fs/cgroup"); *strrchr(folder, '/') = '\0') {
        if (!ends_with(text_of(folder), "/"))
            sample_group(folder, sample);
    }
}

bool process_stats_sample(pid_t pid, struct process_sampling *sampling, struct system_event *sample)
{
    char process[32];
    char status[TEXT_SIZE];
    char text[TEXT_SIZE];
    snprintf(process, sizeof process, "/proc/%d", pid);
    const char *name_end = strrchr(read_at(status, process, "stat"), ')');
    if (!name_end)
        return false;
    sampling->is_stopped = starts_with(name_end, ") T") || starts_with(name_end, ") t");
    if (sampling->is_stopped)
        return true;
    int64_t page = sysconf(_SC_PAGESIZE);
    int64_t resident = number_in(read_at(text, process, "statm"), STATM_RESIDENT);
    int64_t shared = number_in(text, STATM_SHARED);
    if (resident <= 0)
        return false;
    *sample = (struct system_event){
        .resident = resident * page,
        .anonymous = MAX(resident - shared, 0) * page,
        .minor_faults = number_in(name_end + 1, STAT_MINOR_FAULTS),
        .major_faults = number_in(name_end + 1, STAT_MAJOR_FAULTS),
        .switches = UNKNOWN,
        .cpu_ns = UNKNOWN,
        .queued_ns = UNKNOWN,
        .cpus = UNKNOWN,
        .quota = UNKNOWN,
        .throttled_ns = UNKNOWN,
    };
    sample_threads(process, sample);
    if (sampling->without_quota % SAMPLES_PER_QUOTA_SEARCH == 0 || sample->queued_ns < 0 ||
        sample->queued_ns - sampling->queued_ns >= NOTABLY_QUEUED_NS)
        sample_groups(process, sample);
    sampling->queued_ns = sample->queued_ns;
    sampling->without_quota = sample->quota > 0 ? 0 : sampling->without_quota + 1;
    return true;
}

static int64_t rise_of(const char *key, const char *before, const char *after)
{
    int64_t first = number_named(before, key);
    int64_t last = number_named(after, key);
    return first >= 0 && last >= first ? last - first : UNKNOWN;
}

/* Only root may read /proc/PID/io of a process that has ended. But the kernel adds it to the
 * parent's own as that collects it. */
bool process_stats_reap(pid_t pid, int *status, struct totals_event *totals)
{
    char before[TEXT_SIZE];
    char after[TEXT_SIZE];
    struct rusage usage = {0};
    size_t own = small_file_read("/proc/self/io", before, sizeof before);
    if (wait4(pid, status, WNOHANG, &usage) == 0)
        return false;
    small_file_read("/proc/self/io", after, sizeof after);
    int64_t read = rise_of("rchar:", before, after);
    *totals = (struct totals_event){
        .peak_resident = usage.ru_maxrss * 1024,
        .minor_faults = usage.ru_minflt,
        .major_faults = usage.ru_majflt,
        .switches = usage.ru_nvcsw + usage.ru_nivcsw,
        .preemptions = usage.ru_nivcsw,
        .cpu_ns = (int64_t)rusage_cpu_ns(&usage),
        .read = read >= (int64_t)own ? read - (int64_t)own : UNKNOWN,
        .written = rise_of("wchar:", before, after),
        .disk_read = rise_of("read_bytes:", before, after),
        .disk_written = rise_of("write_bytes:", before, after),
    };
    return true;
}

static void add_known(int64_t *sum, int64_t more)
{
    *sum = *sum < 0 || more < 0 ? UNKNOWN : *sum + more;
}

void process_stats_add(struct totals_event *sum, const struct totals_event *more)
{
    sum->peak_resident = MAX(sum->peak_resident, more->peak_resident);
    add_known(&sum->minor_faults, more->minor_faults);
    add_known(&sum->major_faults, more->major_faults);
    add_known(&sum->switches, more->switches);
    add_known(&sum->preemptions, more->preemptions);
    add_known(&sum->cpu_ns, more->cpu_ns);
    add_known(&sum->read, more->read);
    add_known(&sum->written, more->written);
    add_known(&sum->disk_read, more->disk_read);
    add_known(&sum->disk_written, more->disk_written);
}
