/* Compares each load of a model with the one before, and counts the cuts. */
#include "tool/analysis/requests/logged.h"

#include <inttypes.h>

#include "tool/base/units.h"
#include "tool/dialect/remedies.h"

enum {
    MAX_FILES = 1 << 10
};

enum reload_cause {
    RELOAD_SETTINGS,
    RELOAD_OTHER_MODEL,
    RELOAD_UNLOADED,
    RELOAD_LIMIT
};

struct reloads {
    uint64_t count;
    uint64_t ns;
    uint64_t longest_ns;
    const char *changes; /* these two are of the longest */
    uint32_t other_file;
};

struct loaded_file {
    struct text path;
    struct text settings;
    uint64_t load; /* the number of its last, from 1 */
    struct reloads reloads[RELOAD_LIMIT];
};

struct logged {
    struct map paths;
    VECTOR(struct loaded_file) files;
    uint64_t loads;
    uint32_t last_file;
    uint64_t cuts;
    uint64_t lost_tokens;
    struct logged_cut_event longest_cut;
    uint64_t shortened_chats;
};

static struct text take_until(struct text *text, char end)
{
    const char *found = memchr(text->bytes, end, text->size);
    struct text taken = {text->bytes, found ? (size_t)(found - text->bytes) : text->size};
    *text = text_after(*text, taken.size + (found != NULL));
    return taken;
}

/* One server lists the same names in the same order. NULL if nothing has changed. */
static char *changes_between(struct text earlier, struct text later)
{
    string_builder words = {0};
    while (earlier.size > 0 && later.size > 0) {
        struct text was = take_until(&earlier, '\n');
        struct text is = take_until(&later, '\n');
        struct text name = take_until(&is, '=');
        if (text_equal(name, take_until(&was, '=')) && !text_equal(was, is))
            append_format(&words, "%s%.*s %sfrom %.*s to %.*s", words.count ? ", and " : "",
                          (int)name.size, name.bytes, words.count ? "" : "changed ", (int)was.size,
                          was.bytes, (int)is.size, is.bytes);
    }
    return words.items;
}

static void note_reload(const struct logged *logged, struct loaded_file *file,
                        const struct logged_load_event *load)
{
    char *changes = changes_between(file->settings, load->settings);
    struct reloads *reloads = &file->reloads[changes                      ? RELOAD_SETTINGS
                                             : file->load < logged->loads ? RELOAD_OTHER_MODEL
                                                                          : RELOAD_UNLOADED];
    reloads->ns += load->duration_ns;
    if (reloads->count++ > 0 && load->duration_ns <= reloads->longest_ns) {
        release(changes);
        return;
    }
    release((void *)reloads->changes);
    reloads->longest_ns = load->duration_ns;
    reloads->changes = changes;
    reloads->other_file = logged->last_file;
}

static void note_load(struct logged *logged, const struct logged_load_event *load)
{
    if (logged->files.count == MAX_FILES)
        return;
    uint32_t number = map_number(&logged->paths, load->path);
    struct loaded_file *file = vector_at(&logged->files, number);
    if (file->load > 0)
        note_reload(logged, file, load);
    else if (!file->path.bytes)
        file->path = text_copy(load->path);
    release((void *)file->settings.bytes);
    file->settings = text_copy(load->settings);
    file->load = ++logged->loads;
    logged->last_file = number;
}

static void note_cut(struct logged *logged, const struct logged_cut_event *cut)
{
    if (cut->kept < 0 || cut->sent <= cut->kept) {
        logged->shortened_chats++;
        return;
    }
    logged->cuts++;
    logged->lost_tokens += (uint64_t)(cut->sent - cut->kept);
    logged->longest_cut = cut->sent > logged->longest_cut.sent ? *cut : logged->longest_cut;
}

static void on_kind(void *state, const struct track *track, const struct event *event)
{
    struct logged *logged = state;
    if (event->kind == EVENT_LOGGED_LOAD) {
        note_load(logged, &event->fields->logged_load);
    } else if (event->kind == EVENT_LOGGED_CUT) {
        note_cut(logged, &event->fields->logged_cut);
    } else if (event->kind == EVENT_EXIT) {
        /* Under --keep another run of the server may follow, whose first loads are no reloads. */
        vector_each (file, &logged->files)
            file->load = 0;
    }
}

struct logged *logged_begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_LOGGED_LOAD, EVENT_LOGGED_CUT, EVENT_EXIT, 0};
    struct logged *logged = NEW(struct logged);
    /* A line of the log belongs to no request or model that a filter could choose. */
    if (!query_filters(analysis->query))
        trace_observe(analysis->trace,
                      (struct observer){logged, .kinds = kinds, .on_kind = on_kind});
    return logged;
}

const char *logged_cuts_in_words(const struct logged *logged, uint64_t known)
{
    string_builder words = {0};
    if (logged->cuts > known)
        append_format(&words, " Ollama cut %s%s to fit num_ctx, the longest from %s to %s.",
                      show_plural(logged->cuts, "prompt"), known ? " in all" : "",
                      show_plural((uint64_t)logged->longest_cut.sent, "token"),
                      show_count((uint64_t)logged->longest_cut.kept));
    if (logged->shortened_chats > 0)
        append_format(&words, " Ollama left the oldest messages out of %s, to fit num_ctx.",
                      show_plural(logged->shortened_chats, "chat"));
    return built(&words).bytes;
}

void logged_add_cuts(const struct analysis *analysis, const struct logged *logged)
{
    const char *words = logged_cuts_in_words(logged, 0);
    if (!words[0])
        return;
    struct finding *finding =
        result_finding(analysis->result, SEVERITY_WARNING, "prompt-truncated", words + 1,
                       ollama_remedy(logged->cuts ? REMEDY_SHIFTED : REMEDY_CHAT_SHORTENED,
                                     (uint64_t)logged->longest_cut.sent));
    finding_fact(finding, "requests", uint_value(logged->cuts + logged->shortened_chats));
    finding_fact(finding, "request", count_value(UNKNOWN));
    finding_fact(finding, "model", string_value(NULL));
    finding_fact(finding, "lost_tokens", value_if(logged->cuts, uint_value(logged->lost_tokens)));
}

/* A model that never computed is known only by its file. */
static const char *name_of(const struct trace *trace, const struct loaded_file *file)
{
    vector_each (model, &trace->models) {
        if ((*model)->label && text_equal((*model)->about.path, file->path))
            return (*model)->label;
    }
    return basename(file->path.bytes);
}

static const char *cause_in_words(const struct trace *trace, const struct logged *logged,
                                  enum reload_cause cause, const struct reloads *reloads)
{
    if (cause == RELOAD_SETTINGS)
        return reloads->changes;
    if (cause == RELOAD_OTHER_MODEL)
        return format("its settings were the same, and %s had been loaded in between",
                      name_of(trace, &logged->files.items[reloads->other_file]));
    return "its settings were the same, and no other model had been loaded";
}

bool logged_add_reloads(const struct analysis *analysis, const struct logged *logged,
                        const struct concerned *waited)
{
    static const char *const causes[] = {"changed settings", "other model", "unloaded"};
    static const enum remedy remedies[] = {REMEDY_SETTINGS_CHANGED, REMEDY_SWAPPED, REMEDY_SLEPT};
    struct reloads all = {0};
    const struct loaded_file *worst_file = NULL;
    enum reload_cause worst_cause = RELOAD_SETTINGS;
    vector_each (file, &logged->files) {
        for (enum reload_cause cause = 0; cause < RELOAD_LIMIT; cause++) {
            all.count += file->reloads[cause].count;
            all.ns += file->reloads[cause].ns;
            if (file->reloads[cause].count > 0 &&
                (!worst_file || file->reloads[cause].ns > worst_file->reloads[worst_cause].ns)) {
                worst_file = file;
                worst_cause = cause;
            }
        }
    }
    if (!worst_file)
        return false;
    const struct reloads *worst = &worst_file->reloads[worst_cause];
    const char *name = name_of(analysis->trace, worst_file);
    string_builder message = {0};
    append_format(&message, "%s was loaded again, which took %s and emptied its prompt cache: %s.",
                  name, show_duration((double)worst->longest_ns),
                  cause_in_words(analysis->trace, logged, worst_cause, worst));
    if (all.count > 1)
        append_format(&message, " In all, %s took %s.", show_plural(all.count, "reload"),
                      show_duration((double)all.ns));
    if (waited->count > 0)
        append_format(&message, " Request %" PRIu64 " waited %s for %s.", waited->worst.number,
                      show_duration((double)waited->worst_cost), all.count > 1 ? "one" : "it");
    struct finding *finding =
        result_finding(analysis->result, SEVERITY_WARNING, "model-reloaded", message.items,
                       ollama_remedy(remedies[worst_cause], logged->files.count));
    finding_fact(finding, "requests", value_if(waited->count, uint_value(waited->count)));
    finding_fact(finding, "request", value_if(waited->count, uint_value(waited->worst.number)));
    finding_fact(finding, "model", string_value(name));
    finding_fact(finding, "cost_ns", uint_value(all.ns));
    finding_fact(finding, "reloads", uint_value(all.count));
    finding_fact(finding, "cause", string_value(causes[worst_cause]));
    finding_fact(finding, "changes", string_value(worst->changes));
    return true;
}

void logged_explain_absence(const struct analysis *analysis, const struct logged *logged)
{
    const struct trace *trace = analysis->trace;
    if (logged->loads > 0 || query_filters(analysis->query) || trace->file.unread_ns > 0 ||
        trace->history.folder || !is_ollama(trace_main_model(trace)->about.runtime))
        return;
    result_finding(
        analysis->result, SEVERITY_WARNING, "unread-log",
        "Ollama's log was not read, so cut prompts, reloads and the time in the queue "
        "are unknown.",
        "Put `sonde record --` directly before `ollama serve`, also inside a script, and "
        "leave out --ring. The log must have its usual level or more (docs/ollama.md).");
}
