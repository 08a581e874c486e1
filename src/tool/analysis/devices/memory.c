/* Replays allocations and frees in order of time, since different threads may have made them. */
#include "tool/analysis/devices/memory.h"

#include <inttypes.h>

#include "tool/base/reorder.h"
#include "tool/base/units.h"

enum {
    MOST_ADDRESSES = 1 << 20,
    /* Pools and caches grow too, but not at most tokens. */
    LEAST_LEAKING_TOKENS = 16
};

struct change {
    struct dated when;
    uint64_t pointer;
    uint64_t size;
    int64_t token; /* while decoding, else UNKNOWN */
    uint32_t runtime;
    uint32_t space; /* a name */
    bool is_free;
    bool has_failed;
    uint64_t ended_pid; /* if it is the end of a process, which has only its time besides */
};

struct block {
    struct change made;
    uint32_t space;
    bool is_live;
    uint64_t freed_at;
};

struct space {
    uint32_t runtime;
    uint32_t name;
    uint64_t allocations;
    uint64_t failures;
    uint64_t frees;
    uint64_t allocated;
    uint64_t live;
    uint64_t peak;
    bool has_ended; /* its process */
};

struct device_memory {
    struct roster *roster;
    struct reorder changes;
    struct map space_keys;
    VECTOR(struct space) spaces;
    struct map block_keys;
    VECTOR(struct block) blocks;
    bool has_lost_track;
    uint64_t live;
    uint64_t left_behind; /* of that, by processes that have ended: the driver has it back */
    uint64_t peak;
    uint64_t double_frees;
    struct block first_freed_twice;
    uint64_t freed_again_at;
};

static void drop(struct device_memory *memory, struct block *block, uint64_t time)
{
    memory->spaces.items[block->space].live -= block->made.size;
    memory->live -= block->made.size;
    block->is_live = false;
    block->freed_at = time;
}

static void allocate_block(struct device_memory *memory, const struct change *change)
{
    uint32_t space_key[] = {change->runtime, change->space};
    uint32_t number = map_number_of(&memory->space_keys, space_key);
    struct space *space = vector_at(&memory->spaces, number);
    space->runtime = change->runtime;
    space->name = change->space;
    space->failures += change->has_failed;
    if (change->has_failed)
        return;
    space->allocations++;
    space->allocated += change->size;
    uint64_t key[] = {change->runtime, change->pointer};
    if (memory->blocks.count == MOST_ADDRESSES && !map_holds_of(&memory->block_keys, key)) {
        memory->has_lost_track = true;
        return;
    }
    struct block *block = vector_at(&memory->blocks, map_number_of(&memory->block_keys, key));
    if (block->is_live)
        drop(memory, block, change->when.time); /* it was freed out of sight */
    *block = (struct block){*change, number, true};
    space->live += change->size;
    space->peak = MAX(space->peak, space->live);
    memory->live += change->size;
    memory->peak = MAX(memory->peak, memory->live - MIN(memory->left_behind, memory->live));
}

static void end_process(struct device_memory *memory, uint64_t pid)
{
    vector_each (space, &memory->spaces) {
        if (space->has_ended || memory->roster->runtimes.items[space->runtime].pid != pid)
            continue;
        space->has_ended = true;
        memory->left_behind += space->live;
    }
}

static void replay(void *state, const void *item)
{
    struct device_memory *memory = state;
    const struct change *change = item;
    if (change->ended_pid) {
        end_process(memory, change->ended_pid);
        return;
    }
    if (!change->is_free) {
        allocate_block(memory, change);
        return;
    }
    uint64_t key[] = {change->runtime, change->pointer};
    int64_t number = map_find(&memory->block_keys, (struct text){(const char *)key, sizeof key});
    struct block *block = number < 0 || !change->pointer ? NULL : &memory->blocks.items[number];
    if (block && block->is_live && !change->has_failed) {
        memory->spaces.items[block->space].frees++;
        drop(memory, block, change->when.time);
    } else if (block && !block->is_live && memory->double_frees++ == 0) {
        memory->first_freed_twice = *block;
        memory->freed_again_at = change->when.time;
    }
}

static void on_change(void *state, const struct track *track, const struct event *event)
{
    struct device_memory *memory = state;
    const struct memory_allocate_event *fields = &event->fields->memory_allocate; /* or alike */
    struct place place = track_place(track);
    struct change change = {
        .when.time = track->now,
        .pointer = fields->pointer,
        .size = fields->size,
        .token = place.phase == PHASE_DECODE ? place.token : UNKNOWN,
        .runtime = roster_runtime(memory->roster, track, fields->runtime),
        .space = map_number(&memory->roster->trace->names, fields->space),
        .is_free = event->kind == EVENT_MEMORY_FREE,
        .has_failed = !text_equal(fields->outcome, text_of(OUTCOME_SUCCESS)),
    };
    reorder_add(&memory->changes, &change);
}

static void on_process_end(void *state, const struct track *track, const struct event *event)
{
    struct device_memory *memory = state;
    if (memory->changes.added > 0 && track->process->id.pid)
        reorder_add(&memory->changes,
                    &(struct change){{track->now}, .ended_pid = track->process->id.pid});
}

struct device_memory *device_memory_begin(struct roster *roster)
{
    static const enum event_kind kinds[] = {EVENT_MEMORY_ALLOCATE, EVENT_MEMORY_FREE, 0};
    static const enum event_kind ends[] = {EVENT_PROCESS_END, 0};
    struct device_memory *memory = NEW(struct device_memory);
    memory->roster = roster;
    memory->changes = (struct reorder){sizeof(struct change), replay, memory};
    trace_observe(roster->trace, (struct observer){memory, .on_kind = on_change, .kinds = kinds});
    trace_observe(roster->trace,
                  (struct observer){memory, .on_kind = on_process_end, .kinds = ends});
    return memory;
}

static const char *show_block(const struct device_memory *memory, const struct block *block)
{
    return format("%s of %s %s memory at %#" PRIx64, show_scaled((double)block->made.size, "B"),
                  memory->roster->runtimes.items[block->made.runtime].about.runtime.bytes,
                  trace_name(memory->roster->trace, block->made.space).bytes, block->made.pointer);
}

static struct value pointer_value(const struct block *block)
{
    return string_value(format("0x%" PRIx64, block->made.pointer));
}

static void report_double_free(const struct analysis *analysis, const struct device_memory *memory)
{
    const struct block *block = &memory->first_freed_twice;
    struct finding *finding = result_finding(
        analysis->result, SEVERITY_ERROR, "double-free",
        format("%s was freed at %s, and again at %s.%s", show_block(memory, block),
               show_duration((double)block->freed_at),
               show_duration((double)memory->freed_again_at),
               memory->double_frees > 1
                   ? format(" That happened %s.", show_plural(memory->double_frees, "time"))
                   : ""),
        "Had the address been handed out in between, another block would have been freed. The "
        "`memory_free` events of `sonde export --format jsonl` name the threads.");
    finding_fact(finding, "count", uint_value(memory->double_frees));
    finding_fact(finding, "pointer", pointer_value(block));
}

struct leak {
    uint64_t blocks;
    uint64_t bytes;
    const struct block *largest;
};

static void add_to_leak(struct leak *leak, const struct block *block)
{
    leak->blocks++;
    leak->bytes += block->made.size;
    if (!leak->largest || block->made.size > leak->largest->made.size)
        leak->largest = block;
}

/* Memory that is simply held at exit is no leak: most programs leave that to the system. */
static void look_for_leaks(const struct analysis *analysis, const struct device_memory *memory)
{
    struct leak outliving = {0};
    struct leak growing = {0};
    struct map tokens = {0};
    vector_each (block, &memory->blocks) {
        int64_t shut_down_at = memory->roster->runtimes.items[block->made.runtime].shut_down_at;
        if (block->is_live && shut_down_at >= (int64_t)block->made.when.time)
            add_to_leak(&outliving, block);
        if (block->is_live && block->made.token >= 0) {
            add_to_leak(&growing, block);
            map_number_of(&tokens, block->made.token);
        }
    }
    bool grows = tokens.keys.count >= LEAST_LEAKING_TOKENS &&
                 2 * tokens.keys.count >= analysis->overview->phases[PHASE_DECODE].batches;
    struct leak leak = grows ? growing : outliving;
    if (!leak.largest)
        return;
    struct finding *finding = result_finding(
        analysis->result, SEVERITY_WARNING, "device-leak",
        format("%s in %s %s. The largest is %s, allocated at %s.",
               show_scaled((double)leak.bytes, "B"), show_plural(leak.blocks, "block"),
               grows ? format("piled up over %s", show_plural(tokens.keys.count, "token"))
                     : "outlived the runtime's shutdown",
               show_block(memory, leak.largest),
               show_duration((double)leak.largest->made.when.time)),
        "`--view devices` lists the memory by space, and the allocations in its log.");
    finding_fact(finding, "count", uint_value(leak.blocks));
    finding_fact(finding, "bytes", uint_value(leak.bytes));
    finding_fact(finding, "pointer", pointer_value(leak.largest));
}

static bool is_balanced(const struct device_memory *memory)
{
    return trace_is_whole(memory->roster->trace) && !memory->has_lost_track;
}

void device_memory_finish(const struct analysis *analysis, struct device_memory *memory)
{
    reorder_finish(&memory->changes);
    bool is_known = memory->spaces.count > 0 && is_balanced(memory);
    result_fact(analysis->result, "device_peak_bytes",
                value_if(is_known, uint_value(memory->peak)));
    result_fact(analysis->result, "device_live_bytes",
                value_if(is_known, uint_value(memory->live)));
    if (is_known && memory->double_frees > 0)
        report_double_free(analysis, memory);
    if (is_known && !query_filters(analysis->query))
        look_for_leaks(analysis, memory);
}

void device_memory_table(const struct analysis *analysis, const struct device_memory *memory)
{
    static const struct table_column columns[] = {
        {"space", "space"},
        {"runtime", "runtime"},
        {"pid"},
        {"allocations", "allocations", UNIT_COUNT},
        {"failures", "failed", UNIT_TALLY},
        {"frees", "frees", UNIT_COUNT},
        {"allocated_bytes", "in all", UNIT_BYTES},
        {"peak_bytes", "peak", UNIT_BYTES},
        {"live_bytes", "at the end", UNIT_BYTES},
        {0},
    };
    struct table *table = result_table(analysis->result, "memory", "memory", columns);
    vector_each (space, &memory->spaces) {
        const struct runtime *runtime = &memory->roster->runtimes.items[space->runtime];
        table_add(table, text_value(trace_name(analysis->trace, space->name)),
                  text_value(runtime->about.runtime), uint_value(runtime->pid),
                  uint_value(space->allocations), uint_value(space->failures),
                  uint_value(space->frees), uint_value(space->allocated),
                  value_if(is_balanced(memory), uint_value(space->peak)),
                  value_if(is_balanced(memory), uint_value(space->live)));
    }
}
