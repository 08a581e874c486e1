/* Adds up samples by stack, and gives names to the stacks that matter. */
#include "tool/analysis/heap/sites.h"

#include "tool/analysis/heap/totals.h"
#include "tool/base/units.h"
#include "tool/symbols/symbols.h"

enum {
    MOST_STACKS = 1 << 16,
    MOST_FRAMES = 64,
    MOST_MODULES = 1 << 16,
    STACKS_NAMED = 200, /* for each measure */
    SITES_SHOWN = 8,
    CALLERS_SHOWN = 2
};

enum measure {
    MEASURE_BYTES,
    MEASURE_COUNT,
    MEASURE_LIVE,
    MEASURE_LIMIT
};

struct frame {
    struct object_file *file; /* NULL if the address lies in none */
    uint64_t address;         /* in the file */
};

struct stack {
    VECTOR(struct frame) frames;
    uint64_t samples;
    double measures[MEASURE_LIMIT];
    bool is_listed;
    /* Since decoding began. What came after the last pass does not count: a cache is freed at exit.
     */
    double grown;
    double grown_before; /* the end of pass `passes` */
    uint64_t passes;
};

struct module {
    uint64_t process;
    uint64_t bias;
    uint64_t start;
    uint64_t end;
    struct object_file *file;
};

struct sites {
    const struct analysis *analysis;
    struct symbols *symbols;
    VECTOR(struct module) modules; /* of the living processes */
    struct map keys;
    VECTOR(struct stack) stacks;
    uint64_t samples_left_out;
    uint64_t passes; /* since decoding began */
};

/* The latest module wins, since a library may be loaded where another was. */
static struct frame frame_at(const struct sites *sites, uint64_t process, uint64_t address)
{
    for (size_t i = sites->modules.count; i-- > 0;) {
        const struct module *module = &sites->modules.items[i];
        if (module->process == process && address >= module->start && address < module->end)
            return (struct frame){module->file, address - module->bias};
    }
    return (struct frame){NULL, address};
}

static void add_sample(struct sites *sites, const struct track *track,
                       const struct heap_sample_event *sample)
{
    bool is_free = sample->frames.count == 0;
    if (!query_covers_whole(sites->analysis->query, track_place(track)))
        return;
    if (sites->stacks.count == MOST_STACKS && !map_holds_of(&sites->keys, sample->stack)) {
        sites->samples_left_out += !is_free;
        return;
    }
    struct stack *stack = vector_at(&sites->stacks, map_number_of(&sites->keys, sample->stack));
    double bytes = (double)sample->bytes;
    stack->measures[MEASURE_LIVE] += is_free ? -bytes : bytes;
    stack->grown_before = stack->passes == sites->passes ? stack->grown_before : stack->grown;
    stack->passes = sites->passes;
    stack->grown += sites->passes == 0 ? 0 : is_free ? -bytes : bytes;
    if (is_free)
        return;
    stack->measures[MEASURE_BYTES] += bytes;
    stack->measures[MEASURE_COUNT] += bytes / (double)MAX(sample->size, 1);
    for (size_t i = 0; stack->samples == 0 && i < MIN(sample->frames.count, MOST_FRAMES); i++)
        *vector_push(&stack->frames) =
            frame_at(sites, track->process->id.number, (uint64_t)sample->frames.items[i]);
    stack->samples++;
}

static void forget_modules(struct sites *sites, uint64_t process)
{
    size_t kept = 0;
    vector_each (module, &sites->modules) {
        if (module->process != process)
            sites->modules.items[kept++] = *module;
    }
    sites->modules.count = kept;
}

static void on_kind(void *state, const struct track *track, const struct event *event)
{
    struct sites *sites = state;
    const struct module_event *module = &event->fields->module;
    if (event->kind == EVENT_HEAP_SAMPLE)
        add_sample(sites, track, &event->fields->heap_sample);
    else if (event->kind == EVENT_PROCESS_END)
        forget_modules(sites, track->process->id.number);
    else if (sites->modules.count < MOST_MODULES)
        *vector_push(&sites->modules) =
            (struct module){track->process->id.number, module->bias, module->start, module->end,
                            symbols_file(sites->symbols, module->path, module->build_id)};
}

static void on_batch(void *state, const struct track *track, const struct span *span)
{
    struct sites *sites = state;
    sites->passes += sites->passes > 0 || span->place.phase == PHASE_DECODE;
}

struct sites *sites_begin(const struct analysis *analysis)
{
    static const enum event_kind kinds[] = {EVENT_HEAP_SAMPLE, EVENT_MODULE, EVENT_PROCESS_END, 0};
    struct sites *sites = NEW(struct sites);
    sites->analysis = analysis;
    sites->symbols = symbols_new();
    trace_observe(analysis->trace, (struct observer){sites, .on_batch = on_batch,
                                                     .on_kind = on_kind, .kinds = kinds});
    return sites;
}

/* Nobody asks which line of std::vector allocated. */
static bool is_plumbing(const struct symbol *symbol)
{
    static const char *const functions[] = {"std::", "__gnu_cxx::", "operator new"};
    static const char *const libraries[] = {"libc.so", "libstdc++.so", "libjemalloc", "ld-linux"};
    for (size_t i = 0; symbol->function && i < COUNT_OF(functions); i++) {
        if (starts_with(symbol->function, functions[i]))
            return true;
    }
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        if (starts_with(symbol->module, libraries[i]))
            return true;
    }
    return symbol->file && strstr(symbol->file, "/include/c++/");
}

/* Stacks that read the same for people. */
struct site {
    const char *name;
    const char *callers;
    uint64_t samples;
    double measures[MEASURE_LIMIT];
};

struct named_sites {
    struct map keys;
    VECTOR(struct site) sites;
};

static const char *name_of(const struct symbol *symbol)
{
    return symbol->function
               ? symbol->function
               : format("%s+0x%llx", symbol->module, (unsigned long long)symbol->address);
}

static struct value estimate(const struct sites *sites, const double *measures, enum measure which)
{
    return value_if(which != MEASURE_LIVE || heap_balances(sites->analysis),
                    uint_value((uint64_t)MIN(MAX(measures[which] + 0.5, 0), 0x1p63)));
}

/* The innermost of its symbols that is no plumbing, or NULL if it has none. */
static const struct symbol *site_of(const struct stack *stack, symbol_list *symbols)
{
    vector_each (frame, &stack->frames)
        symbols_at(frame->file, frame->address - 1, symbols); /* within the call */
    vector_each (symbol, symbols) {
        if (!is_plumbing(symbol))
            return symbol;
    }
    return symbols->items;
}

static const char *name_with_line(const struct symbol *site)
{
    return site->file ? format("%s %s:%d", name_of(site), basename(site->file), site->line)
                      : name_of(site);
}

const char *sites_most_grown(const struct sites *sites, double least, double *bytes)
{
    const struct stack *most = NULL;
    *bytes = least;
    vector_each (stack, &sites->stacks) {
        double grown = stack->passes == sites->passes ? stack->grown_before : stack->grown;
        most = grown >= *bytes ? stack : most;
        *bytes = MAX(*bytes, grown);
    }
    symbol_list symbols = {0};
    const struct symbol *site = most ? site_of(most, &symbols) : NULL;
    return site ? name_with_line(site) : NULL;
}

static void add_stack(const struct sites *sites, const struct stack *stack, struct table *table,
                      struct named_sites *named)
{
    symbol_list symbols = {0};
    const struct symbol *site = site_of(stack, &symbols);
    if (!site)
        return;
    string_builder lines = {0};
    string_builder callers = {0};
    size_t shown = 0;
    vector_each (symbol, &symbols) {
        append_format(&lines, "%s%s", lines.count ? "\n" : "", name_of(symbol));
        if (symbol->file)
            append_format(&lines, " %s:%d", symbol->file, symbol->line);
        if (symbol > site && symbol->function && !is_plumbing(symbol) && shown++ < CALLERS_SHOWN)
            append_format(&callers, "%s%s", callers.count ? " ‹ " : "", symbol->function);
    }
    table_add(table, string_value(site->function), string_value(site->file),
              value_if(site->file != NULL, int_value(site->line)), string_value(site->module),
              estimate(sites, stack->measures, MEASURE_COUNT),
              estimate(sites, stack->measures, MEASURE_BYTES),
              estimate(sites, stack->measures, MEASURE_LIVE), uint_value(stack->samples),
              text_value(built(&lines)));

    const char *name = name_with_line(site);
    struct site *sum =
        vector_at(&named->sites,
                  map_number(&named->keys, text_of(format("%s\n%s", name, built(&callers).bytes))));
    sum->name = name;
    sum->samples += stack->samples;
    sum->callers = built(&callers).bytes;
    for (enum measure which = 0; which < MEASURE_LIMIT; which++)
        sum->measures[which] += stack->measures[which];
}

static int by_measure(const void *a, const void *b, void *context)
{
    enum measure which = *(enum measure *)context;
    return ORDER(((const struct stack *)b)->measures[which],
                 ((const struct stack *)a)->measures[which]);
}

static void add_digest(const struct sites *sites, const struct named_sites *named,
                       enum measure which)
{
    static const struct table_column columns[] = {
        {"site", "site"},
        {"callers", "called from", UNIT_LABEL, true},
        {"count", "allocations", UNIT_COUNT},
        {"bytes", "bytes", UNIT_BYTES},
        {"samples", "samples", UNIT_COUNT},
        {0},
    };
    static const char *const titles[] = {"most bytes, estimated from samples",
                                         "most allocations, estimated from samples",
                                         "live at exit, estimated from samples"};
    struct table *table = result_table(sites->analysis->result, NULL, titles[which], columns);
    table->rows_shown = query_rows(sites->analysis->query, SITES_SHOWN);
    bool is_live = which == MEASURE_LIVE;
    vector_each (site, &named->sites) {
        if (estimate(sites, site->measures, which).u > 0)
            table_add(table, string_value(site->name), label_value(text_of(site->callers)),
                      value_if(!is_live, estimate(sites, site->measures, MEASURE_COUNT)),
                      estimate(sites, site->measures, is_live ? MEASURE_LIVE : MEASURE_BYTES),
                      value_if(!is_live, uint_value(site->samples)));
    }
    table_sort(table, which == MEASURE_COUNT ? "count" : "bytes");
}

void sites_tables(struct sites *sites)
{
    static const struct table_column columns[] = {
        {"function"},        {"file"},       {"line"},    {"module"}, {"allocations"},
        {"allocated_bytes"}, {"live_bytes"}, {"samples"}, {"stack"},  {0}};
    struct result *result = sites->analysis->result;
    struct table *table = result_table(result, "heap_stacks", NULL, columns);
    struct named_sites named = {0};
    size_t count = MIN(MAX(sites->analysis->query->top, STACKS_NAMED), sites->stacks.count);
    for (enum measure which = 0; count > 0 && which < MEASURE_LIMIT; which++) {
        qsort_r(sites->stacks.items, sites->stacks.count, sizeof(struct stack), by_measure, &which);
        for (struct stack *stack = sites->stacks.items; stack < sites->stacks.items + count;
             stack++) {
            if (stack->samples == 0 || stack->measures[which] <= 0 || stack->is_listed)
                continue;
            stack->is_listed = true;
            add_stack(sites, stack, table, &named);
        }
    }
    table_sort(table, "allocated_bytes");
    for (enum measure which = 0; which < MEASURE_LIMIT; which++)
        add_digest(sites, &named, which);
    const char *missing = symbols_missing(sites->symbols);
    if (missing)
        result_finding(
            result, SEVERITY_NOTE, "no-symbols",
            format("Some frames have no names: %s is gone, or is another build now.", missing),
            "Names are read from the program's files. Report on the machine that "
            "recorded, before the next build.");
    if (sites->samples_left_out > 0)
        result_finding(
            result, SEVERITY_NOTE, "rows-left-out",
            format("The stacks leave out %s.", show_plural(sites->samples_left_out, "sample")),
            "The totals cover all. Narrow the report with --phase or --tokens.");
}
