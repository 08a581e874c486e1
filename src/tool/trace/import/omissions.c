/* Says in the trace what its import left out. */
#include "tool/trace/import/omissions.h"

#include "tool/base/units.h"

enum {
    CATEGORIES_NAMED = 5,
    LONGEST_CATEGORY = 60
};

static void notice(const char *code, struct writer *writer, bool is_warning, const char *message,
                   const char *hint)
{
    writer_note(writer, 0, 0, EVENT_NOTICE,
                &(struct notice_event){text_of(code), is_warning, text_of(message), text_of(hint)});
}

static void tell_skipped(const struct omissions *omissions, struct writer *writer, bool has_items)
{
    static const char *const reasons[] = {
        [SKIP_SAMPLE] = "samples",
        [SKIP_OBJECT] = "objects and contexts",
        [SKIP_MEMORY_DUMP] = "memory dumps",
        [SKIP_OTHER_PHASE] = "those with another `ph` or none",
        [SKIP_NO_TIME] = "those without a usable `ts`",
        [SKIP_NO_DURATION] = "those without a usable `dur`",
        [SKIP_NO_ID] = "async events and flows without an `id`",
        [SKIP_NO_VALUE] = "counter values that are no numbers",
        [SKIP_NO_BEGIN] = "ends of what never began",
    };
    string_builder parts = {0};
    uint64_t count = 0;
    for (size_t i = 0; i < SKIP_REASON_LIMIT; i++) {
        if (omissions->events[i] > 0)
            append_format(&parts, "%s %s (%s)", count ? "," : ":", reasons[i],
                          show_count(omissions->events[i]));
        count += omissions->events[i];
    }
    vector_each (section, &omissions->sections.keys)
        append_format(&parts, "%s the section `%s`", parts.count ? ", and" : "", section->bytes);
    if (parts.count > 0)
        notice("skipped-events", writer, !has_items,
               format("The import left out%s%s%s.%s", count ? " " : "",
                      count ? show_plural(count, "event") : "", parts.items,
                      has_items ? "" : " The file has nothing else."),
               "Sonde imports slices, instants, counters and flows (docs/exports.md).");
}

static void tell_categories(const struct omissions *omissions, struct writer *writer,
                            bool has_producer)
{
    string_builder names = {0};
    uint64_t count = 0;
    size_t found = 0;
    for (size_t i = 0; i < omissions->unknown.count; i++) {
        const struct unknown_category *category = &omissions->unknown.items[i];
        struct text name = text_prefix(omissions->categories.keys.items[i], LONGEST_CATEGORY);
        if (!category->seems_a_device && !(has_producer && name.size > 0))
            continue;
        count += category->count;
        if (++found <= CATEGORIES_NAMED)
            append_format(&names, "%s'%s'", found > 1 ? ", " : "", text_copy(name).bytes);
    }
    if (found > 0)
        notice("unknown-category", writer, false,
               format("The import took %s of the %s %s%s as plain spans. If that is a device's "
                      "work, the figures of kernels and operations leave it out.",
                      show_plural(count, "event"), found > 1 ? "categories" : "category",
                      names.items, found > CATEGORIES_NAMED ? " and others" : ""),
               "`--view spans` has their times.");
}

void omissions_tell(const struct omissions *omissions, struct writer *writer, bool has_items,
                    bool has_producer)
{
    tell_skipped(omissions, writer, has_items);
    tell_categories(omissions, writer, has_producer);
    if (omissions->beside_ops_ns > omissions->in_ops_ns)
        notice("outside-operations", writer, false,
               format("Operations take %s. Control flow and compiled regions, such as %s, take "
                      "another %s in which the profiler timed none.",
                      show_duration(omissions->in_ops_ns), omissions->longest_graph,
                      show_duration(omissions->beside_ops_ns)),
               "`--view spans` shows where, as self time.");
    if (omissions->untied > 0)
        notice("untied-kernels", writer, false,
               format("The import could not tell which process launched %s of work on a device, so "
                      "no operation has that time.",
                      show_plural(omissions->untied, "piece")),
               "Several processes use the same correlations. Import each one's own file.");
    if (omissions->shortened > 0)
        notice("shortened", writer, false,
               format("The import shortened a name or an argument in %s.",
                      show_plural(omissions->shortened, "event")),
               "docs/format.md lists the limits. Names that begin alike may share a row.");
    if (omissions->unshaped > 0)
        notice("shortened", writer, false,
               format("The import left out the shapes of %s, since they are too long or too many "
                      "differ.",
                      show_plural(omissions->unshaped, "op")),
               "Those ops have a row without shapes. docs/exports.md has the limits.");
    if (omissions->unnamed > 0)
        notice("shortened", writer, false,
               format("The import left out %s past the limit for a process. Their events are "
                      "counted as (unknown).",
                      show_plural(omissions->unnamed, "name")),
               "Put numbers in arguments, not in names.");
}
