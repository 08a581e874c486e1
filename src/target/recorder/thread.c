/* Moves a thread from chunk to chunk, writes events with payloads, and counts what is lost. */
#include "target/recorder/thread.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "core/format/payload.h"
#include "target/recorder/chunks.h"
#include "target/recorder/process.h"
#include "target/recorder/pulse.h"

/* A thread repeats its shapes after this many chunks, which bounds what damage to a file costs. A
 * small flight recorder needs them more often. */
enum {
    MOST_CHUNKS_PER_EPOCH = 64,
    LEAST_CHUNKS_PER_EPOCH = 4,
    EPOCHS_PER_RING = 8
};

/* After a record with a payload, for the next one. */
enum {
    LINES_PREFETCHED = 3
};

/* The end of a chunk stays empty, so that no prefetch takes a cache line of the next. */
enum {
    USABLE_WORDS = RING_CHUNK_WORDS - SONDE_WORDS_AHEAD_
};

/* What a chunk keeps free for its sums: a number takes ten bytes at most. */
enum {
    SUM_WORDS = RING_SUMS * (3 + 2 * sizeof(struct ring_sum) / 8)
};

THREAD_LOCAL unsigned recorder_own_work;
THREAD_LOCAL struct thread this_thread;
void (*recorder_watcher)(uint32_t tag);
static pthread_key_t exit_key;
static atomic_uint last_thread_number;

_Static_assert((int)SONDE_KIND_BEGIN_ == EVENT_BEGIN && (int)SONDE_KIND_NEXT_ == EVENT_NEXT &&
                   (int)SONDE_KIND_END_ == EVENT_END,
               "programs have these numbers compiled in");

/* With initial-exec storage, the offset is the same in all threads. */
int thread_layout(void)
{
    intptr_t offset = (intptr_t)&this_thread.place - (intptr_t)sonde_thread_pointer_();
    return offset == (int)offset && !(offset & SONDE_LAYOUT_BITS_) ? (int)offset + SONDE_LAYOUT_
                                                                   : 1;
}

sonde_place_ *recorder_place(void)
{
    return &this_thread.place;
}

/* Forgets all about an earlier ring. */
static void join_ring(struct thread *thread, struct ring *ring)
{
    struct own_work own_work = own_work_begin();
    struct thread joined = {
        .ring = ring,
        .place.busy = true,
        .cpu = NO_CPU_CHECK,
        .has_ended = thread->has_ended,
        .has_own_name = thread->has_own_name,
        .number = atomic_fetch_add(&last_thread_number, 1) + 1,
        .tid = (uint32_t)gettid(),
    };
    if (thread->has_own_name)
        memcpy(joined.name, thread->name, sizeof joined.name);
    else
        prctl(PR_GET_NAME, joined.name);
    *thread = joined;
    pthread_setspecific(exit_key, thread);
    own_work_end(own_work);
}

/* Returns false if the record does not fit the thread's chunk. */
static inline bool place_record(struct thread *thread, uint32_t tag, const void *fields,
                                uint64_t ticks)
{
    uint64_t delta = ticks - thread->place.ticks;
    size_t advance = delta > UINT32_MAX;
    size_t head = advance + (fields ? 2 : 1);
    if (!thread->chunk || thread->place.used + head > USABLE_WORDS)
        return false;
    uint64_t *words = thread->chunk->words + thread->place.used;
    struct encoder encoder = {
        .out = (uint8_t *)(words + head),
        .capacity = MIN((USABLE_WORDS - thread->place.used - head) * 8, (size_t)EVENT_MAX_PAYLOAD),
        .omit_content = recorder_session()->omit_content,
    };
    if (fields) {
        payload_encode(&encoder, tag_kind(tag), fields);
        if (encoder.size > encoder.capacity)
            return false;
        words[head - 1] = encoder.size;
    }
    if (encoder.cut)
        atomic_fetch_add_explicit(&thread->ring->cut, 1, memory_order_relaxed);
    if (advance)
        words[0] = delta & ~(uint64_t)UINT32_MAX;
    words[advance] = delta << 32 | tag | (encoder.size ? TAG_HAS_PAYLOAD : 0);
    thread->place.used += (uint32_t)(advance + record_words(encoder.size));
    thread->place.ticks = ticks;
    return true;
}

static inline void commit_records(struct thread *thread)
{
    for (size_t line = 1; line <= LINES_PREFETCHED; line++)
        __builtin_prefetch((char *)(thread->chunk->words + thread->place.used) + line * CACHE_LINE,
                           1);
    /* Acquired by the drain's list_pending(). */
    atomic_store_explicit(&thread->chunk->committed, thread->place.used, memory_order_release);
}

static bool write_record(struct thread *thread, uint32_t tag, const void *fields, uint64_t ticks)
{
    bool fits = place_record(thread, tag, fields, ticks);
    if (fits)
        commit_records(thread);
    return fits;
}

void thread_close_sums(struct thread *thread)
{
    struct ring_chunk *chunk = thread->chunk;
    if (thread->sums == 0)
        return;
    for (const struct ring_sum *sum = chunk->sums; sum < chunk->sums + thread->sums; sum++)
        place_record(thread, (uint32_t)sum->tag, &sum->io, MAX(sum->ticks, thread->place.ticks));
    commit_records(thread);
    atomic_store_explicit(&chunk->sum_count, 0, memory_order_release);
    thread->sums = 0;
}

static void leave_chunk(struct thread *thread)
{
    if (thread->chunk)
        chunk_seal(thread->ring, thread->chunk);
    thread->chunk = NULL;
    thread->place.limit = 0;
}

static void enter_chunk(struct thread *thread, struct ring_chunk *chunk)
{
    atomic_store_explicit(&chunk->committed, 0, memory_order_relaxed);
    chunk->ticks = thread->place.ticks;
    chunk->thread = thread->number;
    chunk->tid = thread->tid;
    chunk->serial = thread->chunks_taken++;
    memcpy(chunk->name, thread->name, sizeof chunk->name);
    thread->chunk = chunk;
    thread->place.words = chunk->words;
    thread->place.committed = (uint32_t *)&chunk->committed;
    thread->place.running = (const uint32_t *)&thread->ring->running;
    thread->place.used = 0;
    thread->wants_new_chunk = false;
    pulse_follow_chunk(thread);
}

static void write_preamble(struct thread *thread, const struct open_spans *open)
{
    size_t kept = MIN(open->depth, (uint64_t)OPEN_SPANS_KEPT);
    for (size_t i = 0; i < kept; i++) {
        struct still_open_event event = {thread->place.ticks - open->outermost[i].since};
        write_record(thread, tag_of(EVENT_STILL_OPEN, open->outermost[i].name), &event,
                     thread->place.ticks);
    }
    if (open->depth > kept)
        write_record(thread, EVENT_GAP, &(struct gap_event){0, open->depth - kept},
                     thread->place.ticks);
    thread->chunk->preamble = thread->place.used;
}

/* A flight recorder's thread keeps its chunk until it has the next, and with it its open spans. */
__attribute__((noinline)) static bool change_overwritten_chunk(struct thread *thread)
{
    struct ring_chunk *chunk = chunk_take(thread->ring);
    if (!chunk)
        return false;
    struct open_spans open;
    open.depth = 0;
    if (thread->chunk)
        chunk_survey(thread->chunk, thread->place.used, &open);
    leave_chunk(thread);
    enter_chunk(thread, chunk);
    write_preamble(thread, &open);
    chunk_publish(thread->ring, chunk);
    return true;
}

/* The event at hand has its time already, so the wait is told before the first that follows it. */
static struct ring_chunk *wait_for_recorder(struct thread *thread)
{
    enum clock_source clock = (enum clock_source)recorder_session()->clock;
    uint64_t began = clock_ticks(clock);
    struct ring_chunk *chunk = chunk_wait_for_free(thread->ring);
    thread->cpu.due = MAX(clock_ticks(clock), began);
    thread->cpu.waited += thread->cpu.due - began;
    return chunk;
}

static bool change_chunk(struct thread *thread)
{
    if (recorder_session()->overwrite)
        return change_overwritten_chunk(thread);
    leave_chunk(thread);
    struct ring_chunk *chunk = chunk_take(thread->ring);
    if (!chunk && recorder_session()->lossless)
        chunk = wait_for_recorder(thread);
    if (chunk) {
        enter_chunk(thread, chunk);
        chunk_publish(thread->ring, chunk);
    }
    return chunk != NULL;
}

static void ask_for_new_chunk(struct thread *thread)
{
    thread->wants_new_chunk = true;
    thread->place.limit = 0;
}

/* Remembers what a missing event did to the stack of spans, so that the reader can follow. */
static void widen_gap(struct thread *thread, uint32_t tag, bool is_paused)
{
    enum event_role role = event_schemas[tag_kind(tag)].role;
    if (role & ROLE_CLOSES) {
        if (thread->gap.opened > 0)
            thread->gap.opened--;
        else
            thread->gap.closed++;
    }
    if (role & ROLE_OPENS)
        thread->gap.opened++;
    thread->gap.paused |= is_paused;
    thread->in_gap = true;
    ask_for_new_chunk(thread);
}

static bool begin_chunk(struct thread *thread, uint64_t ticks)
{
    if (thread->place.ticks == 0)
        thread->place.ticks = ticks;
    if (!change_chunk(thread))
        return false;
    if (thread->in_gap) {
        write_record(thread, EVENT_GAP, &thread->gap, ticks);
        thread->gap = (struct gap_event){0};
        thread->in_gap = false;
        thread->gaps++;
    }
    return true;
}

static inline bool write_in_any_chunk(struct thread *thread, uint32_t tag, const void *fields,
                                      uint64_t ticks)
{
    return (!thread->wants_new_chunk && write_record(thread, tag, fields, ticks)) ||
           (begin_chunk(thread, ticks) && write_record(thread, tag, fields, ticks));
}

/* The program did not raise this event, so it is no drop if it finds no room. */
__attribute__((noinline)) static void check_cpu(struct thread *thread, enum event_kind kind,
                                                uint64_t ticks, uint64_t gap)
{
    struct off_cpu_event event;
    if (cpu_check_run(&thread->cpu, kind, ticks, gap, &event) && !thread->in_gap)
        write_in_any_chunk(thread, EVENT_OFF_CPU, &event, ticks);
}

static bool write_event(struct thread *thread, uint32_t tag, const void *fields, uint64_t ticks)
{
    const struct session *session = recorder_session();
    if (ticks == 0)
        ticks = clock_ticks((enum clock_source)session->clock);
    uint64_t before = thread->place.ticks;
    thread_close_sums(thread);
    ticks = MAX(ticks, thread->place.ticks); /* a clock that steps back stands still instead */
    if (UNLIKELY(ticks >= thread->cpu.due || cpu_check_begins_at(&thread->cpu, tag_kind(tag))))
        check_cpu(thread, tag_kind(tag), ticks, before ? ticks - before : 0);
    bool is_written = write_in_any_chunk(thread, tag, fields, ticks);
    thread->place.longest = thread->cpu.interval;
    if (is_written && session->clock == CLOCK_SOURCE_COUNTER && !session->experiment_ns &&
        thread->cpu.waited == 0)
        thread->place.limit = USABLE_WORDS;
    return is_written;
}

static void leave_ring(struct thread *thread)
{
    if (thread->ring == process_ring_if_any() && thread->chunks_taken > 0) {
        write_event(thread, EVENT_THREAD_END, NULL, 0);
        struct open_spans open;
        if (thread->chunk && recorder_session()->overwrite)
            chunk_survey(thread->chunk, thread->place.used, &open);
        leave_chunk(thread);
        pulse_leave(thread);
    }
    thread->pulse = NULL;
    thread->place.limit = thread->sums = 0;
    thread->ring = NULL; /* a later destructor that records brings us here again */
}

void thread_add_sum(struct thread *thread, const struct ring_sum *sum)
{
    struct ring *ring = process_ring_for_sums();
    if (!ring || !ring_is_running(ring))
        return;
    if (ring != thread->ring)
        join_ring(thread, ring);
    if (thread->sums == RING_SUMS || thread->wants_new_chunk)
        thread_close_sums(thread);
    bool has_room =
        thread->chunk && !thread->wants_new_chunk && thread->place.used + SUM_WORDS <= USABLE_WORDS;
    if (!has_room && !begin_chunk(thread, MAX(sum->ticks, thread->place.ticks))) {
        process_count_drop(thread->number);
        ask_for_new_chunk(thread);
        return;
    }
    thread->place.limit = 0;
    thread->chunk->sums_at = thread->place.used;
    thread->chunk->sums[thread->sums++] = *sum;
    atomic_store_explicit(&thread->chunk->sum_count, thread->sums, memory_order_release);
    if (thread->has_ended)
        leave_ring(thread); /* libc frees memory after the last destructor */
}

void thread_emit(uint32_t tag, const void *fields, uint64_t ticks)
{
    struct thread *thread = &this_thread;
    if (!SONDE_RECORDING())
        return;
    if (UNLIKELY(recorder_watcher) && !thread->place.busy)
        recorder_watcher(tag);
    if (!thread_enter()) {
        process_count_drop(
            thread->number); /* a handler's spans end within it, so they leave no gap */
        return;
    }
    struct ring *ring = process_ring();
    if (ring && ring != thread->ring)
        join_ring(thread, ring);
    if (ring && !ring_is_running(ring)) {
        widen_gap(thread, tag, true);
    } else if (ring && !write_event(thread, tag, fields, ticks)) {
        process_count_drop(thread->number);
        widen_gap(thread, tag, false);
    }
    thread_leave();
}

void recorder_emit(enum event_kind kind, uint32_t id, const void *fields)
{
    recorder_emit_at(0, kind, id, fields);
}

void recorder_emit_at(uint64_t ticks, enum event_kind kind, uint32_t id, const void *fields)
{
    if (fields)
        thread_emit(tag_of(kind, id), fields, ticks);
    else
        thread_emit_word(tag_of(kind, id), ticks);
}

uint32_t recorder_epoch(void)
{
    const struct thread *thread = &this_thread;
    const struct session *session = recorder_session();
    uint32_t length =
        session->overwrite ? (uint32_t)session->chunk_count / EPOCHS_PER_RING : UINT32_MAX;
    length = MIN(MAX(length, LEAST_CHUNKS_PER_EPOCH), MOST_CHUNKS_PER_EPOCH);
    uint32_t epochs = thread->epochs_begun + thread->gaps + thread->chunks_taken / length;
    return (thread->number << 20 ^ epochs << 1) | 1;
}

void thread_begin_epoch(void)
{
    this_thread.epochs_begun++;
}

void recorder_follow_others(void)
{
    if (!thread_enter())
        return;
    /* Chunks are drained in the order in which they were taken, so the newest follows all others.
     */
    struct thread *thread = &this_thread;
    if (thread->chunk && thread->ring == process_ring_if_any() &&
        thread->chunk->ticket != thread->ring->tickets)
        ask_for_new_chunk(thread);
    thread_leave();
}

void sonde_thread_name(const char *name)
{
    struct thread *thread = &this_thread;
    if (!thread_enter())
        return;
    struct text text = text_prefix(text_of(name), sizeof thread->name);
    memset(thread->name, 0, sizeof thread->name);
    memcpy(thread->name, text.bytes, text.size);
    thread->has_own_name = true;
    ask_for_new_chunk(thread); /* the name travels in its header */
    thread_leave();
}

static void end_thread(void *state)
{
    struct thread *thread = state;
    if (!thread_enter())
        return;
    thread->has_ended = true;
    leave_ring(thread);
    thread_leave();
}

bool thread_watch_exits(void)
{
    return pthread_key_create(&exit_key, end_thread) == 0;
}

void thread_start_child(void)
{
    this_thread = (struct thread){0};
    pthread_setspecific(exit_key, NULL);
}
