/* Equal paths are one frame, whichever part of a recording defined them. */
#include "tool/model/call_tree.h"

enum {
    MOST_FRAMES = 1 << 19,
    MOST_NAME_BYTES = 32 << 20
};

static uint32_t function_of(struct call_tree *tree, struct text name, struct text library)
{
    tree->key.count = 0;
    append(&tree->key, library);
    append(&tree->key, (struct text){"", 1});
    append(&tree->key, name);
    uint32_t number = map_number(&tree->function_keys, built(&tree->key));
    if (number == tree->functions.count) {
        const char *kept = tree->function_keys.keys.items[number].bytes;
        *vector_push(&tree->functions) = (struct sampled_function){kept + library.size + 1, kept};
        tree->name_bytes += tree->key.count;
    }
    return number;
}

static uint32_t frame_under(struct call_tree *tree, uint32_t caller, uint32_t function)
{
    struct sampled_frame frame = {caller, function};
    uint32_t number = map_number_of(&tree->frame_keys, frame) + 1;
    if (number == tree->frames.count)
        *vector_push(&tree->frames) = frame;
    return number;
}

static uint32_t unknown_frame(struct call_tree *tree)
{
    return frame_under(tree, 0, function_of(tree, text_of("(unknown code)"), text_of("")));
}

uint32_t call_tree_frame(struct call_tree *tree, uint64_t number)
{
    bool is_defined = number < tree->numbered.count && tree->numbered.items[number];
    return is_defined ? tree->numbered.items[number] : unknown_frame(tree);
}

void call_tree_define(struct call_tree *tree, const struct stack_frame_event *event)
{
    if (event->frame > MOST_STACK_FRAMES)
        return;
    uint32_t frame = 0;
    if (tree->frames.count < MOST_FRAMES && tree->name_bytes < MOST_NAME_BYTES) {
        uint32_t caller = event->caller ? call_tree_frame(tree, event->caller) : 0;
        frame = frame_under(tree, caller, function_of(tree, event->function, event->library));
    }
    *vector_at(&tree->numbered, event->frame) = frame;
}

void call_tree_begin(struct call_tree *tree)
{
    function_of(tree, text_of(""), text_of(""));
    vector_push(&tree->frames);
}
