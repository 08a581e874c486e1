/* Reads a suite file. A value's type comes from its key, so quotes change nothing. */
#include "tool/driver/suite/catalogue.h"

#include <math.h>

#include "core/quantity.h"
#include "tool/base/choice.h"
#include "tool/base/numbers.h"
#include "tool/base/unicode.h"
#include "tool/base/units.h"
#include "tool/driver/suite/lanes.h"
#include "tool/driver/suite/yaml_file.h"

enum {
    LONGEST_NAME = 100,
    MOST_WORKLOADS = 1000,
    MOST_ITEMS = 256,
    BENCHMARK_REPEATS = 10
};

struct key {
    const char *name; /* NULL ends the list */
    json_t *(*read)(struct entry entry);
};

static size_t one_of(struct entry entry, const char *what, const char *const *choices)
{
    const char *word = entry_text(entry, "a word");
    const char *problem = choice_problem(what, word, choices);
    if (problem)
        fail("%s: %s", entry_line(entry), problem);
    return choose(what, word, choices);
}

static json_t *read_list(struct entry entry, json_t *(*read_item)(struct entry), size_t limit)
{
    entry_expect(entry, YAML_SEQUENCE_NODE, "a list, such as [a, b]");
    json_t *list = json_array();
    for (const yaml_node_item_t *item = entry.node->data.sequence.items.start;
         item < entry.node->data.sequence.items.top; item++) {
        if (json_array_size(list) == limit)
            fail("%s takes %zu items at most", entry_where(entry), limit);
        json_array_append_new(list, read_item(entry_child(entry, *item)));
    }
    return list;
}

/* Without `keys`, any will do, and the values are text. Those that are null are left out. */
static json_t *read_mapping(struct entry entry, const struct key *keys)
{
    words names = {0};
    for (const struct key *key = keys; key && key->name; key++)
        words_add(&names, key->name);
    json_t *object = json_object();
    entry_pairs pairs = entry_members(entry);
    vector_each (pair, &pairs) {
        struct entry value = pair->value;
        const struct key *key = keys ? &keys[one_of(pair->name, "key", names.items)] : NULL;
        if (!key)
            member_set(object, value.key, json_string(entry_text(value, "text")));
        else if (!entry_is_null(value))
            member_set(object, value.key, key->read(value));
    }
    return object;
}

/* Values */

const char *name_problem(const char *name)
{
    if (!name || !name[0] || strlen(name) > LONGEST_NAME)
        return "it must have 1 to 100 bytes";
    if (name[0] == '.' || strpbrk(name, "/\\,") || strcmp(printable(text_of(name)), name) != 0)
        return "it names a folder, so it cannot begin with a dot, or hold a slash, a comma or a "
               "control character";
    return NULL;
}

static json_t *read_name(struct entry entry)
{
    const char *name = entry_text(entry, "a word");
    if (name_problem(name))
        fail("%s cannot be '%s': %s", entry_where(entry), printable(text_of(name)),
             name_problem(name));
    return json_string(name);
}

static json_t *read_text(struct entry entry)
{
    const char *text = entry_text(entry, "text");
    if (!text[strspn(text, " \t\r\n")])
        fail("%s is empty", entry_where(entry));
    return json_string(text);
}

static json_t *read_word(struct entry entry)
{
    return json_string(shell_quoted(entry_text(entry, "a list of words")));
}

static json_t *read_command(struct entry entry)
{
    if (entry.node->type != YAML_SEQUENCE_NODE)
        return read_text(entry);
    string_builder line = {0};
    document_each (word, read_list(entry, read_word, MOST_ITEMS))
        append_format(&line, "%s%s", line.count ? " " : "", json_string_value(word));
    if (line.count == 0)
        fail("%s is empty", entry_where(entry));
    return json_string(line.items);
}

static json_t *read_flags(struct entry entry)
{
    json_t *line = read_command(entry);
    if (!words_split(json_string_value(line), &(words){0}))
        fail("%s has a quote that is not closed", entry_where(entry));
    return line;
}

static json_t *read_surface(struct entry entry)
{
    one_of(entry, "surface", (const char *[]){"benchmark", "profile", NULL});
    return read_text(entry);
}

static json_t *read_switch(struct entry entry)
{
    static const char *const settings[] = {"true", "false", "yes", "no", "on", "off"};
    const char *word = entry_text(entry, "true or false");
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (strcasecmp(word, settings[i]) == 0)
            return json_boolean(i % 2 == 0);
    }
    fail("%s takes true or false, not '%s'", entry_where(entry), word);
}

static json_t *read_count(struct entry entry)
{
    return json_integer((json_int_t)parse_whole(entry_where(entry), entry_text(entry, "a number"),
                                                strcmp(entry.key, "repeat") == 0, MOST_REPEATS));
}

static json_t *read_seconds(struct entry entry)
{
    return json_integer((json_int_t)parse_timeout(entry_where(entry), entry_text(entry, "a time")));
}

static json_t *read_quantity(struct entry entry, uint64_t (*parse)(const char *),
                             const char *wanted)
{
    const char *word = entry_text(entry, wanted);
    if (parse(word) == 0)
        fail("%s takes %s, not '%s'", entry_where(entry), wanted, word);
    return json_integer((json_int_t)parse(word));
}

static json_t *read_time(struct entry entry)
{
    return read_quantity(entry, quantity_of_ns, "a time with its unit, such as 20ms");
}

static json_t *read_size(struct entry entry)
{
    return read_quantity(entry, quantity_of_bytes, "a size, such as 600M");
}

static json_t *read_rate(struct entry entry)
{
    const char *word = entry_text(entry, "a number");
    char *end = NULL;
    double rate = strtod(word, &end);
    if (*end || !(rate > 0) || isinf(rate))
        fail("%s takes a number above 0, not '%s'", entry_where(entry), word);
    return document_number(rate);
}

static json_t *read_budgets(struct entry entry)
{
    return read_mapping(entry, (const struct key[]){{"min_tokens_per_s", read_rate},
                                                    {"max_p99", read_time},
                                                    {"max_memory", read_size},
                                                    {0}});
}

static json_t *read_lane(struct entry entry)
{
    one_of(entry, "lane", lane_names());
    return read_text(entry);
}

static json_t *read_lanes(struct entry entry)
{
    return read_list(entry, read_lane, MOST_ITEMS);
}

static json_t *read_texts(struct entry entry)
{
    return read_list(entry, read_text, MOST_ITEMS);
}

/* Always gives a list of passes. */
static json_t *read_counters(struct entry entry)
{
    entry_expect(entry, YAML_SEQUENCE_NODE, "a list of events, or a list of such lists");
    const yaml_node_item_t *first = entry.node->data.sequence.items.start;
    bool has_passes = first < entry.node->data.sequence.items.top &&
                      entry_child(entry, *first).node->type == YAML_SEQUENCE_NODE;
    return has_passes ? read_list(entry, read_texts, MOST_ITEMS)
                      : json_pack("[o]", read_texts(entry));
}

static json_t *read_variables(struct entry entry)
{
    json_t *variables = read_mapping(entry, NULL);
    document_members (name, value, variables) {
        if (!name[0] || strchr(name, '='))
            fail("%s: '%s' cannot name a variable", entry_where(entry), name);
    }
    return variables;
}

/* `defaults` takes all but the first. */
static const struct key workload_keys[] = {
    {"name", read_name},
    {"command", read_command},
    {"surface", read_surface},
    {"direct", read_switch},
    {"setup", read_command},
    {"prepare", read_command},
    {"reset", read_command},
    {"warmup", read_count},
    {"repeat", read_count},
    {"lanes", read_lanes},
    {"tags", read_texts},
    {"timeout", read_seconds},
    {"budgets", read_budgets},
    {"cwd", read_text},
    {"env", read_variables},
    {"record", read_flags},
    {"counters", read_counters},
    {"progress", read_text},
    {0},
};

static json_t *read_defaults(struct entry entry)
{
    return read_mapping(entry, workload_keys + 1);
}

static json_t *read_workload(struct entry entry)
{
    entry.key = "a workload";
    json_t *workload = read_mapping(entry, workload_keys);
    member_set(workload, "line", document_text(entry_line(entry)));
    return workload;
}

static json_t *read_workloads(struct entry entry)
{
    return read_list(entry, read_workload, MOST_WORKLOADS);
}

static json_t *completed(json_t *given, json_t *defaults)
{
    json_object_update_missing(given, defaults);
    for (const char *const *key = (const char *[]){"name", "command", NULL}; *key; key++) {
        if (!json_object_get(given, *key))
            fail("%s: this workload has no %s", member_text(given, "line"), *key);
    }
    bool is_profile = text_equal(text_of(member_text(given, "surface")), text_of("profile"));
    json_object_update_missing(given, json_pack("{s:s, s:b, s:i, s:i, s:[s*], s:[]}", "surface",
                                                "benchmark", "direct", true, "warmup", 0, "repeat",
                                                is_profile ? 1 : BENCHMARK_REPEATS, "lanes",
                                                is_profile ? "trace" : NULL, "tags"));
    json_t *workload = json_object();
    for (const struct key *key = workload_keys; key->name; key++)
        member_set(workload, key->name, json_deep_copy(json_object_get(given, key->name)));
    return workload;
}

json_t *catalogue_read(const char *path)
{
    json_t *suite = read_mapping(
        yaml_file_open(path),
        (const struct key[]){{"workloads", read_workloads}, {"defaults", read_defaults}, {0}});
    json_t *workloads = json_array();
    json_t *names = json_object();
    document_each (given, json_object_get(suite, "workloads")) {
        json_array_append_new(workloads, completed(given, json_object_get(suite, "defaults")));
        const char *name = member_text(given, "name");
        if (json_object_get(names, name))
            fail("%s: there is a workload named '%s' already", member_text(given, "line"), name);
        member_set(names, name, json_true());
    }
    if (json_array_size(workloads) == 0)
        fail("%s has no workloads", path);
    return workloads;
}
