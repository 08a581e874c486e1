/* Times the CPU backend's workers. worker_times.h says who owns what. */
#include "target/probes/ggml/worker_times.h"

#include <errno.h>
#include <stdlib.h>

#include "target/probes/ggml/tensor_readers.h"
#include "target/probes/interpose/shortcut.h"
#include "target/recorder/recorder.h"

enum {
    MAX_WORKER_GROUPS = 32,
    MAX_WORKERS = 512 /* ggml's own limit */
};

/* Times are kept in units of 2^shift ticks. On x86 that is some 20 ns, about the cost of reading
 * the clock. Most waits then fit a byte, and 32 bits hold a minute. */
#ifdef __x86_64__
enum {
    UNIT_SHIFT = 6
};
#else
enum {
    UNIT_SHIFT = 0
};
#endif

struct cell {
    uint32_t total;
    uint32_t wait;
};

struct row {
    _Alignas(64) struct cell *cells; /* one for each node */
    size_t capacity;
    size_t count;
    uint64_t generation; /* the group's, if this worker joined */
    uint64_t arrived;    /* at its latest barrier; 0 before the first */
    uint64_t work;       /* ticks in its latest node, until then */
    uint64_t wait;
};

struct worker_times {
    /* NULL while nobody leads. ggml orders the leader's writes before the workers' reads. */
    _Atomic(const struct ggml_tensor *) first;
    atomic_bool taken;
    _Atomic uint64_t generation; /* changes when the split ends, which dismisses the workers */
    size_t nodes;
    struct row rows[MAX_WORKERS];
};

/* What a thread knows as a worker. */
struct member {
    struct worker_times *group;
    uint64_t generation;
    struct row *row;
    struct cell
        *cell; /* the present node's. The row's own fields are only written, which is cheap. */
    struct cell *last_cell;
    uint64_t work; /* ticks, in the present node */
};

__attribute__((used)) atomic_int barriers_watched;
THREAD_LOCAL struct barrier_times barrier_times;
LARGE_ARRAY struct worker_times all_workers[MAX_WORKER_GROUPS];
static THREAD_LOCAL struct member member;

struct worker_times *workers_begin(const struct ggml_tensor *first, size_t nodes)
{
    for (struct worker_times *group = all_workers; group < all_workers + MAX_WORKER_GROUPS;
         group++) {
        if (!atomic_exchange(&group->taken, true)) {
            group->nodes = nodes;
            atomic_fetch_add_explicit(&group->generation, 1, memory_order_relaxed);
            atomic_store_explicit(&group->first, first, memory_order_relaxed);
            return group;
        }
    }
    return NULL;
}

INLINED bool is_member(void)
{
    if (member.group &&
        member.generation != atomic_load_explicit(&member.group->generation, memory_order_relaxed))
        member.group = NULL;
    return member.group != NULL;
}

/* In whole cache lines, so that no two workers write to one. */
static bool make_room(struct row *row, size_t nodes)
{
    if (nodes <= row->capacity)
        return true;
    int saved_errno = errno;
    size_t size = roundup(nodes * sizeof *row->cells, (size_t)CACHE_LINE);
    free(row->cells);
    row->cells = aligned_alloc(CACHE_LINE, size);
    row->capacity = row->cells ? size / sizeof *row->cells : 0;
    errno = saved_errno;
    return row->cells != NULL;
}

/* Returns as workers_enter_node() does. */
__attribute__((cold, noinline)) static uint64_t join(const struct ggml_worker *worker,
                                                     const struct ggml_tensor *tensor)
{
    struct worker_times *group = all_workers;
    while (atomic_load_explicit(&group->first, memory_order_relaxed) != tensor) {
        if (++group == all_workers + MAX_WORKER_GROUPS)
            return 0;
    }
    if (worker->index < 0 || worker->index >= worker->count || worker->count > MAX_WORKERS)
        return 0;
    struct row *row = &group->rows[worker->index];
    if (!make_room(row, group->nodes))
        return 0;
    row->count = 1;
    row->arrived = 0;
    row->generation = atomic_load_explicit(&group->generation, memory_order_relaxed);
    member = (struct member){
        .group = group,
        .generation = row->generation,
        .row = row,
        .cell = row->cells,
        .last_cell = row->cells + row->capacity - 1,
    };
    barrier_times = (struct barrier_times){.released = recorder_now(),
                                           .clock = (enum clock_source)recorder_session()->clock};
    return barrier_times.released;
}

static inline uint32_t to_units(uint64_t ticks)
{
    /* Rounded, so that sums are not biased. A clock that stepped back gives 0. */
    int64_t units = ((int64_t)ticks + (1 << UNIT_SHIFT >> 1)) >> UNIT_SHIFT;
    return (uint32_t)MIN(MAX(units, 0), (int64_t)UINT32_MAX);
}

static inline struct cell cell_of(uint64_t work, uint64_t wait)
{
    return (struct cell){to_units(work + wait), to_units(wait)};
}

uint64_t workers_enter_node(const struct ggml_worker *worker, const struct ggml_tensor *tensor)
{
    if (UNLIKELY(!is_member()))
        return join(worker, tensor);
    struct row *row = member.row;
    if (UNLIKELY(!barrier_times.arrived || member.cell == member.last_cell)) {
        /* The barriers are hidden from us, or there are nodes that nobody announced. */
        row->generation = 0;
        member.group = NULL;
        return 0;
    }
    *member.cell++ = cell_of(member.work, barrier_times.wait);
    __builtin_prefetch((char *)member.cell + CACHE_LINE, 1);
    row->count++;
    member.work = barrier_times.wait = 0;
    return barrier_times.released;
}

INLINED void arrive(uint64_t ticks)
{
    barrier_times.arrived = ticks;
    if (barrier_times.is_summed)
        return;
    member.work += ticks - barrier_times.released;
    member.row->arrived = ticks;
    member.row->work = member.work;
    member.row->wait = barrier_times.wait;
}

INLINED void leave(uint64_t ticks)
{
    barrier_times.released = ticks;
    barrier_times.wait += ticks - barrier_times.arrived;
}

/* The frame of ggml's loop over the nodes lies above a barrier, and is larger than
 * SHORTCUT_STACK_BYTES. */
KEEPS_REGISTERS enum shortcut before_barrier(void)
{
    if (UNLIKELY(readers_put_off.tensor))
        return SHORTCUT_USE_WRAPPER;
    if (!barrier_times.is_summed && !is_member())
        return SHORTCUT_PASS_ON;
    if (UNLIKELY(barrier_times.clock != CLOCK_SOURCE_COUNTER))
        return SHORTCUT_USE_WRAPPER;
    arrive(clock_counter());
    return SHORTCUT_CALL_AFTER;
}

KEEPS_REGISTERS void after_barrier(void)
{
    leave(clock_counter());
}

HOOK_WITH_SHORTCUT(barriers_watched, ggml_barrier, before_barrier, after_barrier)
{
    if (readers_put_off.tensor) {
        forward_call_with(call, SHORTCUT_STACK_BYTES);
        readers_read_put_off();
    } else if (barrier_times.is_summed || is_member()) {
        arrive(clock_ticks(barrier_times.clock));
        forward_call_with(call, SHORTCUT_STACK_BYTES);
        leave(clock_ticks(barrier_times.clock));
    }
}

static void record_row(struct worker_times *group, int index, int workers, uint64_t ticks)
{
    struct row *row = &group->rows[index];
    /* The worker could not write down its last wait. */
    row->cells[row->count - 1] = cell_of(row->work, row->wait + ticks - row->arrived);
    const struct cell *leader = group->rows[0].cells;
    int64_t longer[EVENT_MAX_LIST];
    int64_t wait[EVENT_MAX_LIST];
    for (size_t first = 0; first < row->count; first += EVENT_MAX_LIST) {
        size_t count = MIN(row->count - first, (size_t)EVENT_MAX_LIST);
        for (size_t i = 0; i < count; i++) {
            wait[i] = row->cells[first + i].wait;
            longer[i] = (int64_t)row->cells[first + i].total - leader[first + i].total;
        }

        struct work_event event = {(uint64_t)index, (uint64_t)workers,
                                   first,           1 << UNIT_SHIFT,
                                   {wait, count},   {longer, index > 0 ? count : 0}};
        recorder_emit_at(ticks, EVENT_WORK, 0, &event);
    }
}

void leader_begin(void)
{
    barrier_times = (struct barrier_times){.clock = (enum clock_source)recorder_session()->clock,
                                           .is_summed = true};
}

void leader_end(int workers, uint64_t ticks)
{
    struct work_event event = {.workers = (uint64_t)workers};
    if (barrier_times.is_summed && barrier_times.arrived) { /* a build may hide its barriers */
        event.unit = 1 << UNIT_SHIFT;
        event.waited = (uint64_t)MAX((int64_t)barrier_times.wait, 0) >> UNIT_SHIFT;
    }
    barrier_times.is_summed = false;
    if (workers > 0)
        recorder_emit_at(ticks, EVENT_WORK, 0, &event);
}

void workers_end(struct worker_times *group, int workers, uint64_t ticks)
{
    uint64_t generation = atomic_fetch_add_explicit(&group->generation, 1, memory_order_relaxed);
    for (int i = 0; workers > 1 && i < MIN(workers, MAX_WORKERS); i++) {
        const struct row *row = &group->rows[i];
        if (row->generation == generation && row->arrived != 0 &&
            row->count == group->rows[0].count)
            record_row(group, i, workers, ticks);
        else if (i == 0) { /* the others are measured against it */
            recorder_emit_at(ticks, EVENT_WORK, 0,
                             &(struct work_event){.workers = (uint64_t)workers});
            break;
        }
    }
    atomic_store_explicit(&group->first, NULL, memory_order_relaxed);
    atomic_store(&group->taken, false);
}
