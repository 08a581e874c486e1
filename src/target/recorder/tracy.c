/* The calls of sonde/tracy.h: records Tracy's zones and frames.
 *
 * A zone that nests is a span of its thread, and its number says which thread and how deep. So a
 * wrong end is noticed, and does not shift all later spans. Any other zone, and a frame with a
 * start and an end, is a range: it waits in a table, and becomes one event when it ends. */
#include <sonde/tracy.h>

#include "target/recorder/process.h"
#include "target/recorder/thread.h"

enum {
    DEPTH_BITS = 18, /* the reader follows fewer spans than these count */
    DEEPEST = (1 << DEPTH_BITS) - 1,
    THREAD_TAGS = (1 << (31 - DEPTH_BITS)) - 1,
    DEEPEST_RENAMED = 64,
    MOST_RANGES = 1024,
    MOST_FRAME_SETS = 256,
    NAME_SIZE = 1024
};

static const uint32_t IS_RANGE = 1U << 31;

static THREAD_LOCAL struct {
    uint32_t innermost; /* the thread's tag, and below it the depth; 0 before its first zone */
    uint32_t name;      /* of the innermost span, or 0 if another has ended within it */
    uint64_t renamed;   /* a bit for each depth whose zone holds the span of a second name */
    bool is_in_fiber;
} zones;

/* Ticks mean nothing to another recording, which may have another clock. */
struct moment {
    _Atomic(const struct session *) session;
    _Atomic uint64_t ticks;
};

struct open_range {
    _Atomic uint32_t zone; /* 0 in a free place */
    _Atomic uint32_t name;
    struct moment began;
};

struct frame_set {
    _Atomic uint32_t name;
    _Atomic uint64_t iterations;
    struct moment began; /* without ticks between two frames that do not touch */
};

LARGE_ARRAY struct open_range tracy_ranges[MOST_RANGES];
LARGE_ARRAY struct frame_set tracy_frame_sets[MOST_FRAME_SETS];
static atomic_uint threads_tagged, range_tickets, ranges_open;

__attribute__((cold)) static void warn_of_mismatch(void)
{
    if (SONDE_RECORDING())
        recorder_notice("zone-mismatch", true,
                        "The program's Tracy zones or frames do not end as they began, so the "
                        "times of some spans are wrong.",
                        "End each zone once, on its own thread, and before the zone around it. End "
                        "a frame before the next of its name starts. See docs/tracy.md.");
}

__attribute__((cold)) static void drop_range(void)
{
    process_count_drop(this_thread.number);
    recorder_notice(
        "too-many-zones", true,
        "The program has more Tracy sections and zones of fibers open, or more names of "
        "frames, than Sonde follows. The others were dropped.",
        "docs/tracy.md has the limits.");
}

static void add_text(char room[NAME_SIZE], size_t *size, struct text text)
{
    text = text_prefix(text, NAME_SIZE - *size);
    if (text.size > 0)
        memcpy(room + *size, text.bytes, text.size);
    *size += text.size;
}

/* Tracy tells two functions of one name apart by their places, and Sonde has only names. */
static uint32_t name_of_place(struct text function, struct text file, uint32_t line)
{
    const char *slash = file.size ? memrchr(file.bytes, '/', file.size) : NULL;
    size_t folder = slash ? (size_t)(slash + 1 - file.bytes) : 0;
    char room[NAME_SIZE], ending[sizeof ":4294967295)"];
    size_t size = 0;
    snprintf(ending, sizeof ending, ":%u)", line);
    add_text(room, &size, function);
    add_text(room, &size, text_of(" ("));
    add_text(room, &size, (struct text){slash ? slash + 1 : file.bytes, file.size - folder});
    add_text(room, &size, text_of(ending));
    return recorder_label((struct text){room, size});
}

uint32_t sonde_tracy_name(const char *name, size_t name_size, const char *function,
                          size_t function_size, const char *file, size_t file_size, uint32_t line)
{
    if (!SONDE_RECORDING())
        return 0;
    if (name && name_size > 0)
        return recorder_label((struct text){name, name_size});
    return name_of_place((struct text){function, function_size}, (struct text){file, file_size},
                         line);
}

static void emit_range(uint32_t name, uint64_t began, uint64_t now)
{
    recorder_emit_at(now, EVENT_RANGE, name, &(struct range_event){now - MIN(began, now)});
}

static uint32_t begin_range(uint32_t name)
{
    if (ranges_open++ >= MOST_RANGES) {
        ranges_open--;
        drop_range();
        return 0;
    }
    for (;;) { /* the count has kept a place free */
        uint32_t zone = range_tickets++ | IS_RANGE;
        struct open_range *range = &tracy_ranges[zone % MOST_RANGES];
        if (atomic_compare_exchange_strong(&range->zone, &(uint32_t){0}, zone)) {
            range->name = name;
            range->began.session = recorder_session();
            range->began.ticks = recorder_now();
            return zone;
        }
    }
}

static void end_range(uint32_t zone)
{
    struct open_range *range = &tracy_ranges[zone % MOST_RANGES];
    uint32_t name = range->name;
    uint64_t began = range->began.ticks;
    bool is_of_this_recording = range->began.session == recorder_session();
    if (!atomic_compare_exchange_strong(&range->zone, &zone, 0)) {
        warn_of_mismatch();
        return;
    }
    ranges_open--;
    if (is_of_this_recording)
        emit_range(name, began, recorder_now());
}

uint32_t sonde_tracy_begin(uint32_t name, bool nests)
{
    if (UNLIKELY(!name || !SONDE_RECORDING()))
        return 0;
    if (UNLIKELY(!nests || zones.is_in_fiber))
        return begin_range(name);
    if (UNLIKELY(!zones.innermost))
        zones.innermost = (threads_tagged++ % THREAD_TAGS + 1) << DEPTH_BITS;
    if (UNLIKELY((zones.innermost & DEEPEST) == DEEPEST))
        return 0;
    uint32_t zone = ++zones.innermost;
    zones.name = name;
    thread_emit_word(tag_of(EVENT_BEGIN, name), 0);
    return zone;
}

static uint64_t renamed_bit(uint32_t zone)
{
    uint32_t above = (zone & DEEPEST) - 1;
    return above < DEEPEST_RENAMED ? 1ULL << above : 0;
}

static inline void end_innermost(void)
{
    if (UNLIKELY(zones.renamed) && zones.renamed & renamed_bit(zones.innermost)) {
        zones.renamed &= ~renamed_bit(zones.innermost);
        sonde_end();
    }
    zones.innermost--;
    zones.name = 0;
    thread_emit_word(EVENT_END, 0);
}

void sonde_tracy_end(uint32_t zone)
{
    if (LIKELY(zone == zones.innermost && zone & DEEPEST)) {
        end_innermost();
    } else if (zone & IS_RANGE) {
        end_range(zone);
    } else if (zone & DEEPEST) {
        warn_of_mismatch();
        while (zone >> DEPTH_BITS == zones.innermost >> DEPTH_BITS && zone <= zones.innermost)
            end_innermost();
    }
}

/* A span's name is written as it begins, so the new name is a span within it. */
void sonde_tracy_rename(uint32_t zone, uint32_t name)
{
    struct open_range *range = &tracy_ranges[zone % MOST_RANGES];
    if (!zone || !name)
        return;
    if (zone & IS_RANGE && range->zone == zone) {
        range->name = name;
    } else if (zone != zones.innermost || !renamed_bit(zone)) {
        recorder_emit(EVENT_INSTANT, name, NULL);
    } else if (name != zones.name) {
        recorder_emit(zones.renamed & renamed_bit(zone) ? EVENT_NEXT : EVENT_BEGIN, name, NULL);
        zones.renamed |= renamed_bit(zone);
        zones.name = name;
    }
}

void sonde_tracy_fiber(bool is_inside)
{
    zones.is_in_fiber = is_inside;
}

/* Programs often give a frame and a zone one name, and the two must not add up. */
static uint32_t name_of_frames(const char *name)
{
    if (!name)
        return LITERAL_ID("frame:main");
    char room[NAME_SIZE];
    size_t size = 0;
    add_text(room, &size, text_of("frame:"));
    add_text(room, &size, text_of(name));
    return recorder_label((struct text){room, size});
}

static struct frame_set *frame_set_named(uint32_t name)
{
    for (uint32_t i = 0; i < MOST_FRAME_SETS; i++) {
        struct frame_set *set = &tracy_frame_sets[(name + i) % MOST_FRAME_SETS];
        uint32_t there = set->name;
        if (there == name ||
            (!there && (atomic_compare_exchange_strong(&set->name, &there, name) || there == name)))
            return set;
    }
    return NULL;
}

/* Frames that follow each other cover the whole run. As spans they would halve each zone's share.
 */
static void emit_iteration(struct frame_set *set, uint64_t began, uint64_t now)
{
    recorder_emit_at(now, EVENT_PHASE, LITERAL_ID("frame"),
                     &(struct phase_event){now - MIN(began, now)});
    recorder_emit_at(now, EVENT_ITERATION, set->name,
                     &(struct iteration_event){++set->iterations, 1, 1});
}

void sonde_tracy_frame(const char *name, int edge)
{
    uint32_t id = SONDE_RECORDING() ? name_of_frames(name) : 0;
    if (!id)
        return;
    struct frame_set *set = frame_set_named(id);
    uint64_t now = recorder_now(), began = 0;
    if (set) {
        began = atomic_exchange(&set->began.ticks, edge == SONDE_TRACY_FRAME_END_ ? 0 : now);
        if (atomic_exchange(&set->began.session, recorder_session()) != recorder_session())
            began = 0;
    }
    if (edge == SONDE_TRACY_FRAME_START_) {
        if (began)
            warn_of_mismatch();
        return;
    }
    if (began && edge == SONDE_TRACY_FRAME_END_)
        emit_range(id, began, now);
    else if (began)
        emit_iteration(set, began, now);
    if (!set)
        drop_range();
    recorder_emit(EVENT_PROGRESS, id, NULL);
}
