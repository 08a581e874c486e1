/* Measuring a stand-in for ggml, whose tensors are laid out in many ways. */
#include "core/ggml_layout.h"
#include "support.h"

enum {
    OP_VIEW = 2,
    ARENA_STEP = 1200
};

/* Offsets in bytes. */
static struct layout {
    size_t shape;
    size_t op;
    size_t sources;
    size_t viewed;
    size_t data;
    size_t name;
    size_t size;
} offsets;

static char *arena;
static int contexts;

#define MEMBER(type, tensor, offset) (*(type *)((char *)(tensor) + (offset)))

static size_t tensor_overhead(void)
{
    return 32 + offsets.size;
}

static const char *get_name(const struct ggml_tensor *tensor)
{
    return (const char *)tensor + offsets.name;
}

static const char *op_name(unsigned op)
{
    return op == 1 ? "DUP" : "NONE";
}

static const char *op_desc(const struct ggml_tensor *tensor)
{
    return op_name(MEMBER(unsigned, tensor, offsets.op));
}

static struct ggml_context *init(struct ggml_arena given)
{
    contexts++;
    arena = given.memory;
    return given.memory;
}

static void free_context(struct ggml_context *context)
{
    contexts--;
}

static struct ggml_tensor *new_tensor(struct ggml_context *context, int type, int rank,
                                      const int64_t *shape)
{
    char *tensor = arena;
    arena += ARENA_STEP;
    const int64_t bytes = 4 * *shape;
    memcpy(tensor + offsets.shape, (int64_t[]){*shape, 1, 1, 1, 4, bytes, bytes, bytes}, 64);
    MEMBER(char *, tensor, offsets.data) = tensor + offsets.size;
    return (struct ggml_tensor *)tensor;
}

static struct ggml_tensor *view_1d(struct ggml_context *context, struct ggml_tensor *row,
                                   int64_t length, size_t offset)
{
    struct ggml_tensor *view = new_tensor(context, 0, 1, &length);
    MEMBER(unsigned, view, offsets.op) = OP_VIEW;
    MEMBER(unsigned, view, offsets.op + 4) = (unsigned)offset;
    MEMBER(void *, view, offsets.sources) = MEMBER(void *, view, offsets.viewed) = row;
    MEMBER(size_t, view, offsets.viewed + 8) = offset;
    MEMBER(char *, view, offsets.data) = MEMBER(char *, row, offsets.data) + offset;
    return view;
}

static void set_input(struct ggml_tensor *tensor)
{
    MEMBER(int, tensor, offsets.op + 68) |= GGML_FLAG_INPUT;
}

static const struct layout_functions whole = {tensor_overhead, get_name,   op_desc, op_name,  init,
                                              free_context,    new_tensor, view_1d, set_input};

static void test_added_members_and_longer_names_are_measured(void)
{
    static const struct layout known[] = {
        {16, 80, 152, 232, 248, 256, 336}, /* upstream */
        {16, 80, 152, 232, 248, 256, 592}, /* a longer name */
        {16, 80, 160, 240, 256, 264, 400}, /* grad */
        {16, 80, 160, 288, 304, 312, 384}, /* grad, and 16 sources */
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        offsets = known[i];
        assert_true(tensor_layout_measure(&whole));
        assert_int_equal(tensor_layout.sources, offsets.sources);
        assert_int_equal(tensor_layout.end, offsets.viewed);
        assert_int_equal(contexts, 0);
    }
}

static void test_what_the_probe_would_misread_is_refused(void)
{
    static const struct layout unknown[] = {
        {24, 88, 160, 240, 256, 264, 344},  /* a member before the shape */
        {8, 80, 160, 240, 256, 264, 344},   /* or after it */
        {16, 80, 152, 200, 216, 224, 304},  /* 6 sources */
        {16, 80, 192, 240, 256, 264, 344},  /* and more before them */
        {16, 80, 152, 232, 248, 264, 344},  /* a member before the name */
        {16, 80, 152, 232, 248, 256, 5000}, /* longer than the sample */
        {16, 80, 152, 232, 248, 900, 336},  /* a name that is kept elsewhere */
    };
    for (size_t i = 0; i < COUNT_OF(unknown); i++) {
        offsets = unknown[i];
        assert_false(tensor_layout_measure(&whole));
        assert_int_equal(contexts, 0);
    }
}

static void test_without_a_view_only_the_name_may_differ(void)
{
    const struct layout_functions few = {tensor_overhead, get_name, op_desc, op_name};
    offsets = (struct layout){16, 80, 152, 232, 248, 256, 400};
    assert_true(tensor_layout_measure(&few));
    offsets = (struct layout){16, 80, 160, 240, 256, 264, 400};
    assert_false(tensor_layout_measure(&few));
}

RUN_TESTS(TEST(test_added_members_and_longer_names_are_measured),
          TEST(test_what_the_probe_would_misread_is_refused),
          TEST(test_without_a_view_only_the_name_may_differ))
