/* Makes lanes as they are needed, and spreads what overlaps over them. */
#include "tool/timeline/lanes.h"

/* Past so many, a slice shares the last lane and loses what overlaps. */
enum {
    MOST_SIBLINGS = 1024
};

const char *lane_kind_name(enum lane_kind kind)
{
    static const char *const names[] = {"thread", "ranges",   "io",     "worker",
                                        "queue",  "sequence", "counter"};
    return names[kind];
}

struct timeline_process *timeline_process(struct timeline *timeline, uint64_t number)
{
    return vector_at(&timeline->processes, map_number_of(&timeline->process_keys, number));
}

struct lane_group *lane_group(struct timeline *timeline, struct lane_key key)
{
    struct lane_group **group =
        vector_at(&timeline->groups, map_number_of(&timeline->group_keys, key));
    if (!*group) {
        const struct timeline_process *process = timeline_process(timeline, key.process);
        *group = NEW(struct lane_group);
        (*group)->model = (struct timeline_lane){
            .kind = (enum lane_kind)key.kind,
            .pid = process->pid,
            .process = process->name.size ? process->name : text_of("process")};
    }
    return *group;
}

static struct sibling *add_sibling(struct timeline *timeline, struct lane_group *group)
{
    struct timeline_lane *lane = NEW(struct timeline_lane);
    *lane = group->model;
    lane->id = ++timeline->lanes;
    TELL(timeline, on_lane, lane);
    struct sibling *sibling = vector_push(&group->siblings);
    sibling->lane = lane;
    return sibling;
}

const struct timeline_lane *group_lane(struct timeline *timeline, struct lane_group *group)
{
    return (group->siblings.count ? group->siblings.items : add_sibling(timeline, group))->lane;
}

static struct sibling *free_sibling(struct timeline *timeline, struct lane_group *group,
                                    uint64_t start)
{
    vector_each (sibling, &group->siblings) {
        if (sibling->free_from <= start || sibling - group->siblings.items == MOST_SIBLINGS - 1)
            return sibling;
    }
    return add_sibling(timeline, group);
}

void group_add(struct timeline *timeline, struct lane_group *group, struct slice slice)
{
    struct sibling *sibling = free_sibling(timeline, group, slice.start);
    uint64_t end = slice.start + slice.duration;
    slice.lane = sibling->lane;
    slice.start = MAX(slice.start, sibling->free_from);
    sibling->free_from = MAX(slice.start, end);
    slice.duration = sibling->free_from - slice.start;
    TELL(timeline, on_begin, &slice);
    TELL(timeline, on_end, &slice);
}

struct thread_lane *thread_known(struct timeline *timeline, const struct track *track)
{
    struct thread_lane *thread = vector_at(&timeline->threads, track->serial);
    thread->about =
        (struct known_thread){track->process->id.number, (uint32_t)track->tid, track->name};
    return thread;
}

const struct timeline_lane *thread_lane(struct timeline *timeline, uint64_t serial)
{
    struct thread_lane *thread = vector_at(&timeline->threads, serial);
    if (thread->lane)
        return thread->lane;
    struct lane_group *group =
        lane_group(timeline, (struct lane_key){LANE_THREAD, thread->about.process, {serial}});
    uint32_t ids[] = {group->model.pid, thread->about.tid};
    group->model.name = trace_name(timeline->trace, thread->about.name);
    group->model.tid = thread->about.tid;
    group->model.owns_tid = thread->about.tid > 0 && !map_holds_of(&timeline->tids, ids);
    map_number_of(&timeline->tids, ids);
    return thread->lane = group_lane(timeline, group);
}
