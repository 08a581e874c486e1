/* Adds the timeline's slices up by their path. */
#include "tool/timeline/stacks.h"

/* Past either, time counts for the frame around it. */
enum {
    MOST_FRAMES = 1 << 17,
    DEEPEST = 512
};

struct open_frame {
    uint32_t frame;
    uint64_t children_ns;
};

typedef VECTOR(struct open_frame) open_frames;

struct stacks {
    const struct trace *trace;
    struct timeline *timeline;
    struct window window;
    frames frames;
    struct map keys;
    string_builder key;
    VECTOR(const char *) labels; /* by node */
    VECTOR(open_frames) open;    /* by lane, from its root on */
};

static uint32_t frame_under(struct stacks *stacks, uint32_t parent, struct text name,
                            const char *category, uint16_t model)
{
    stacks->key.count = 0;
    append(&stacks->key, (struct text){(const char *)&parent, sizeof parent});
    append(&stacks->key, (struct text){(const char *)&model, sizeof model});
    append(&stacks->key, name);
    if (stacks->frames.count == MOST_FRAMES && !map_holds(&stacks->keys, built(&stacks->key)))
        return parent;
    uint32_t number = map_number(&stacks->keys, built(&stacks->key));
    if (number + 1 == stacks->frames.count)
        *vector_push(&stacks->frames) = (struct frame){
            parent, stacks->keys.keys.items[number].bytes + sizeof parent + sizeof model, category,
            model};
    return number + 1;
}

static bool counts(const struct slice *slice)
{
    return slice->lane->kind == LANE_THREAD || slice->lane->kind == LANE_RANGES ||
           (slice->lane->kind == LANE_QUEUE && strcmp(slice->category, "wait") != 0);
}

static struct text label_of(struct stacks *stacks, const struct slice *slice)
{
    if (!slice->node || slice->lane->kind != LANE_THREAD)
        return slice->name;
    const char **label = vector_at(&stacks->labels, slice->node);
    *label = *label ? *label : op_label(&stacks->trace->nodes.items[slice->node]);
    return text_of(*label);
}

static void on_begin(void *state, const struct slice *slice)
{
    struct stacks *stacks = state;
    if (!counts(slice))
        return;
    open_frames *open = vector_at(&stacks->open, slice->lane->id);
    if (open->count == 0)
        vector_push(open)->frame =
            frame_under(stacks, 0, slice->lane->name, lane_kind_name(slice->lane->kind), 0);
    uint32_t frame = open->items[open->count - 1].frame;
    if (open->count < DEEPEST)
        frame = frame_under(stacks, frame, label_of(stacks, slice), slice->category,
                            strcmp(slice->category, "batch") == 0 ? slice->place.model : 0);
    *vector_push(open) = (struct open_frame){frame};
}

static void on_end(void *state, const struct slice *slice)
{
    struct stacks *stacks = state;
    if (!counts(slice))
        return;
    open_frames *open = &stacks->open.items[slice->lane->id];
    struct open_frame own = open->items[--open->count];
    uint64_t ns = MAX(window_share(stacks->window, slice->place, slice->start, slice->duration),
                      own.children_ns);
    stacks->frames.items[own.frame].self_ns += ns - own.children_ns;
    open->items[open->count - 1].children_ns += ns;
}

struct stacks *stacks_begin(struct trace *trace, struct window window)
{
    struct stacks *stacks = NEW(struct stacks);
    stacks->trace = trace;
    stacks->window = window;
    *vector_push(&stacks->frames) = (struct frame){0, "all", "all"};
    stacks->timeline =
        timeline_begin(trace, window, (struct timeline_sink){stacks, NULL, on_begin, on_end});
    return stacks;
}

const frames *stacks_finish(struct stacks *stacks)
{
    timeline_finish(stacks->timeline);
    bool has_several = trace_models_used(stacks->trace).count > 1;
    for (size_t i = stacks->frames.count; i-- > 0;) {
        struct frame *frame = &stacks->frames.items[i];
        if (has_several && frame->model)
            frame->name =
                format("%s (%s)", frame->name, trace_model(stacks->trace, frame->model)->label);
        frame->total_ns += frame->self_ns;
        stacks->frames.items[frame->parent].total_ns += i > 0 ? frame->total_ns : 0;
    }
    return &stacks->frames;
}
