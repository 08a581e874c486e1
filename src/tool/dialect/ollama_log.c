/* Reads lines such as these, shortened here:
 *
 *     time=… level=INFO source=… msg="starting runner" cmd="ollama runner --model PATH --port 1"
 *     time=… level=INFO source=… msg=load request="{Operation:commit Parallel:1 KvSize:4096 …}"
 *     time=… level=INFO source=… msg="starting llama-server" cmd="… --model PATH --port 1 -c 4096"
 *     time=… level=INFO source=… msg="llama runner started in 0.52 seconds"
 *     time=… level=WARN source=… msg="truncating input prompt" limit=256 prompt=400 keep=5 new=256
 *     [GIN] 2026/05/01 - 09:00:00 | 200 |  1.523456789s |  127.0.0.1 | POST     "/api/generate"
 */
#include "tool/dialect/ollama_log.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Where a runner's load request and llama-server's command line have an option. */
static const struct {
    const char *name;
    const char *field;
    const char *flag;
} options[] = {
    {"num_batch", " BatchSize:", " -b "},
    {"num_thread", " NumThreads:", " -t "},
    {"num_gpu", " GPULayers:", " -ngl "},
    {"main_gpu", " MainGPU:", " --main-gpu "},
    {"use_mmap", " UseMmap:", " --load-mode "},
    {"the adapter", " LoraPath:", " --lora "},
    {"the projector", " ProjectorPath:", " --mmproj "},
};

/* The routes that answer with text. One for embeddings may stand for any number of requests. */
static const char *const routes[] = {"/api/generate",   "/api/chat",     "/v1/chat/completions",
                                     "/v1/completions", "/v1/responses", "/v1/messages"};

bool command_serves_ollama(char *const *command)
{
    for (; command[0] && command[1]; command++) {
        if (starts_with(basename(command[0]), "ollama") &&
            (strcmp(command[1], "serve") == 0 || strcmp(command[1], "start") == 0))
            return true;
    }
    return false;
}

/* What follows the first `mark`, or NULL. `text` may be NULL too. */
static const char *after(const char *text, const char *mark)
{
    const char *found = text ? strstr(text, mark) : NULL;
    return found ? found + strlen(mark) : NULL;
}

static int64_t count_after(const char *text, const char *mark)
{
    const char *digits = after(text, mark);
    int64_t count = digits && isdigit((unsigned char)*digits) ? strtoll(digits, NULL, 10) : UNKNOWN;
    return count <= INT32_MAX ? count : UNKNOWN;
}

/* Digits and a point, in any locale. Moves `*text` past them. */
static double take_decimal(const char **text)
{
    double number = 0;
    for (; isdigit((unsigned char)**text); ++*text)
        number = number * 10 + (**text - '0');
    double place = 1;
    for (*text += **text == '.'; isdigit((unsigned char)**text); ++*text)
        number += (**text - '0') * (place /= 10);
    return number;
}

/* As Go writes it: "1m2s", "12.5ms". Returns 0 for anything else. */
static uint64_t duration_in(const char *text)
{
    static const struct {
        const char *name;
        double ns;
    } units[] = {{"ns", 1},  {"µs", 1e3}, {"ms", 1e6},  {" seconds", 1e9},
                 {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}};
    double ns = 0;
    while (isdigit((unsigned char)*text)) {
        double number = take_decimal(&text);
        size_t unit = 0;
        while (unit < COUNT_OF(units) && !starts_with(text, units[unit].name))
            unit++;
        if (unit == COUNT_OF(units))
            return 0;
        ns += number * units[unit].ns;
        text += strlen(units[unit].name);
    }
    return ns < 0x1p62 ? (uint64_t)(ns + 0.5) : 0;
}

/* On a terminal, the status and the method have colours. */
static bool read_answer(const char *line, struct log_entry *entry)
{
    const char *status = after(line, "|");
    const char *duration = after(status, "|");
    const char *method = after(after(duration, "|"), "|");
    const char *route = after(after(method, " POST "), "\"");
    const char *success = after(status, " 200 ");
    if (!route || !success || success > duration)
        return false;
    bool is_for_text = false;
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        is_for_text |= text_equal((struct text){route, strcspn(route, "?\"")}, text_of(routes[i]));
    *entry = (struct log_entry){EVENT_LOGGED_ANSWER, duration_in(duration + strspn(duration, " "))};
    return is_for_text && entry->duration_ns > 0;
}

/* An empty list is none, a list of GPUs begins with the number of their layers, and a file is
 * shown as `ollama show` would begin it. */
static struct text value_at(const char *start)
{
    enum {
        DIGEST_SHOWN = 12
    };
    const char *digest = *start == '/' || starts_with(start, "[/") ? after(start, "sha256-") : NULL;
    if (digest)
        return (struct text){digest, strnlen(digest, DIGEST_SHOWN)};
    size_t size = strcspn(start, " [}\"\n");
    return size ? (struct text){start, size} : text_of("none");
}

static void read_settings(struct log_entry *entry, const char *text, bool is_command)
{
    int64_t size = count_after(text, is_command ? " -c " : " KvSize:");
    entry->slots = count_after(text, is_command ? " -np " : " Parallel:");
    entry->slot_size = size > 0 && entry->slots > 0 ? size / entry->slots : UNKNOWN;
    entry->settings[0] = '\0';
    if (entry->slot_size > 0)
        snprintf(entry->settings, LOG_TEXT_SIZE, "num_ctx=%" PRId64 "\n", entry->slot_size);
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        const char *found = after(text, is_command ? options[i].flag : options[i].field);
        struct text value = text_prefix(found ? value_at(found) : text_of("the default"), 32);
        size_t used = strlen(entry->settings);
        snprintf(entry->settings + used, LOG_TEXT_SIZE - used, "%s=%.*s\n", options[i].name,
                 (int)value.size, value.bytes);
    }
}

/* A runner without a model only looks for GPUs. */
static void read_start(struct ollama_log *log, const char *message, uint64_t now_ns, bool has_flags)
{
    const char *path = after(message, " --model ");
    const char *end = path ? strstr(path, " --port ") : NULL;
    if (!end)
        return;
    struct started_load *load = &log->loads[log->load_count++ % LOADS_AT_ONCE];
    *load = (struct started_load){now_ns, .entry = {EVENT_LOGGED_LOAD}};
    for (size_t size = 0; path < end && size + 1 < LOG_TEXT_SIZE; path++) {
        path += *path == '\\'; /* the command is quoted */
        load->entry.path[size++] = *path;
    }
    if (has_flags)
        read_settings(&load->entry, end, true);
}

/* The line does not say which runner, and may come twice. */
static bool read_ready(struct ollama_log *log, const char *seconds, uint64_t now_ns,
                       struct log_entry *entry)
{
    uint64_t duration_ns = duration_in(seconds);
    struct started_load *best = NULL;
    uint64_t least = UINT64_MAX;
    for (size_t i = 0; i < MIN(log->load_count, (size_t)LOADS_AT_ONCE); i++) {
        struct started_load *load = &log->loads[i];
        uint64_t age = now_ns - load->began_ns;
        uint64_t error = MAX(age, duration_ns) - MIN(age, duration_ns);
        if (load->entry.settings[0] && error <= least) {
            best = load;
            least = error;
        }
    }
    if (!best || best->is_told)
        return false;
    best->is_told = true;
    *entry = best->entry;
    entry->duration_ns = duration_ns;
    return true;
}

static bool read_cut(const char *message, struct log_entry *entry)
{
    *entry = (struct log_entry){EVENT_LOGGED_CUT, .sent = UNKNOWN, .kept = UNKNOWN};
    if (starts_with(message, "\"truncating input messages ") ||
        starts_with(message, "\"truncating native chat messages "))
        return true;
    entry->sent = count_after(message, " prompt=");
    entry->kept = count_after(message, " new=");
    return starts_with(message, "\"truncating input prompt\"") && entry->kept > 0 &&
           entry->sent > entry->kept;
}

/* llama.cpp's own output may stand before either kind of line. A prompt that a line quotes comes
 * after its message. */
bool ollama_log_read(struct ollama_log *log, const char *line, uint64_t now_ns,
                     struct log_entry *entry)
{
    const char *message = after(after(line, " level="), " msg=");
    if (!message)
        return read_answer(after(line, "[GIN] "), entry);
    bool is_llama_server = starts_with(message, "\"starting llama-server\"");
    if (is_llama_server || starts_with(message, "\"starting runner\""))
        read_start(log, message, now_ns, is_llama_server);
    else if (starts_with(message, "load request=\"{Operation:commit ") && log->load_count > 0)
        read_settings(&log->loads[(log->load_count - 1) % LOADS_AT_ONCE].entry, message, false);
    else if (starts_with(message, "\"llama runner started in ") ||
             starts_with(message, "\"llama-server started in "))
        return read_ready(log, after(message, " started in "), now_ns, entry);
    else if (starts_with(message, "\"truncating "))
        return read_cut(message, entry);
    return false;
}
