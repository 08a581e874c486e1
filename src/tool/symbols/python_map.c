/* Each line is "START SIZE py::NAME:PATH", in hexadecimal. The file only grows. */
#include "tool/symbols/python_map.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_TRAMPOLINES = 1 << 18,
    LONGEST_LINE = 8192
};

/* Anyone may write in /tmp, so the file must be the user's own, unless that is root. */
static FILE *open_map(pid_t pid, uint64_t from)
{
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", pid);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct stat status;
    bool has_news = descriptor >= 0 && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
                    (status.st_uid == geteuid() || geteuid() == 0) &&
                    (uint64_t)status.st_size > from &&
                    lseek(descriptor, (off_t)from, SEEK_SET) >= 0;
    FILE *file = has_news ? fdopen(descriptor, "r") : NULL;
    if (!file && descriptor >= 0)
        close(descriptor);
    return file;
}

/* Returns the rest of the line, or NULL if it is not of a Python function. */
static char *parse_line(char *line, struct trampoline *trampoline)
{
    static const char mark[] = " py::";
    trampoline->start = strtoull(line, &line, 16);
    trampoline->size = strtoull(line, &line, 16);
    return starts_with(line, mark) && strchr(line + strlen(mark), ':') ? line + strlen(mark) : NULL;
}

/* How many begin at the address or before it. */
static size_t count_up_to(const struct python_map *map, uint64_t address)
{
    size_t low = 0;
    for (size_t high = map->trampolines.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (map->trampolines.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A later line counts: an earlier process of that pid may have left its own in the file. */
static void insert(struct python_map *map, struct trampoline trampoline)
{
    size_t at = count_up_to(map, trampoline.start);
    size_t after = map->trampolines.count - at;
    vector_push(&map->trampolines);
    struct trampoline *place = &map->trampolines.items[at];
    memmove(place + 1, place, after * sizeof *place);
    *place = trampoline;
}

static void read_news(struct python_map *map, pid_t pid)
{
    FILE *file = open_map(pid, map->bytes_read);
    char line[LONGEST_LINE];
    while (file && fgets(line, sizeof line, file) && !feof(file)) {
        struct trampoline trampoline = {.line_at = map->bytes_read};
        map->bytes_read = (uint64_t)ftello(file);
        if (parse_line(line, &trampoline) && map->trampolines.count < MOST_TRAMPOLINES)
            insert(map, trampoline);
    }
    if (file)
        fclose(file);
}

/* Few of a program's functions are ever sampled, so only those names are kept. */
static const struct code_function *read_name(const struct trampoline *trampoline,
                                             struct code_files *files, pid_t pid)
{
    FILE *file = open_map(pid, trampoline->line_at);
    char line[LONGEST_LINE];
    struct trampoline read = {0};
    char *path = file && fgets(line, sizeof line, file) ? parse_line(line, &read) : NULL;
    if (file)
        fclose(file);
    if (!path || read.start != trampoline->start)
        return NULL;
    path[strcspn(path, "\n")] = '\0';
    const char *name = strsep(&path, ":");
    return code_function_named(files, name, basename(path));
}

static struct trampoline *find(const struct python_map *map, uint64_t address)
{
    size_t count = count_up_to(map, address);
    struct trampoline *last = count ? &map->trampolines.items[count - 1] : NULL;
    return last && address - last->start < last->size ? last : NULL;
}

const struct code_function *python_function_at(struct python_map *map, struct code_files *files,
                                               pid_t pid, uint64_t address)
{
    if (!find(map, address))
        read_news(map, pid);
    struct trampoline *trampoline = find(map, address);
    if (trampoline && !trampoline->function)
        trampoline->function = read_name(trampoline, files, pid);
    return trampoline ? trampoline->function : NULL;
}
