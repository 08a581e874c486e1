/* A table of the ops that may be replayed, with their shapes, types and indexes. */
#include "tool/replay/signatures.h"

#include <ctype.h>
#include <fnmatch.h>

/* A node and its sources, of which any may be NULL. */
struct call {
    const struct tensor *node;
    const struct tensor *sources[VERIFY_SOURCES];
    const int64_t *to; /* the shapes of the node, and of its first source */
    const int64_t *from;
    const int32_t *parameters;
};

/* Each text has an entry for the result, and then one for each source.
 *
 * In `shapes`, a small letter stands for one length, and its capital for a divisor of that. `>` is
 * at least n, `1` is 1, and `.` is up to `fits`. A case is never shrunk along x or y.
 *
 * In `types`, f is f32, i is i32, l is i32 or i64, r is a float of any width, q is
 * a float or a quantised type, * is anything, and = is the result's type. */
struct signature {
    const char *ops; /* a pattern of a shell */
    const char *shapes;
    const char *types;
    bool (*fits)(const struct call *call);
    struct {
        int place;   /* of a source that holds indexes, or 0 */
        char letter; /* of the axis that they point into */
    } indexes;
};

enum {
    ENTRY_LENGTH = VERIFY_DIMENSIONS + 1
};

/* These go by every stride of their sources. The others take a row's values to lie side by side. */
static const char STRIDING_OPS[] =
    "@(CPY|CONT|DUP|CONCAT|ADD|SUB|MUL|DIV|MUL_MAT|REPEAT|PAD|UPSCALE|CONV_2D_DW|FILL)";

static bool has_dense_rows(const struct tensor *tensor)
{
    return tensor->strides[0] == tensor->block_size || tensor->shape[0] == tensor->block_length;
}

static bool has_two_sources(const struct call *call)
{
    return call->sources[1];
}

static bool is_halved(const struct call *call)
{
    return call->from[0] == 2 * call->to[0];
}

/* Some backends write to the second source, and some to the node. */
static bool is_copy_of_all(const struct call *call)
{
    int64_t block = MAX(call->node->block_length, call->sources[0]->block_length);
    bool has_whole_blocks = call->to[0] % block == 0 && call->from[0] % block == 0 &&
                            has_dense_rows(call->node) && has_dense_rows(call->sources[0]);
    return (block == 1 || has_whole_blocks) &&
           call->to[0] * rows_of(call->node) == call->from[0] * rows_of(call->sources[0]) &&
           (!call->sources[1] || (call->node->address == call->sources[1]->address &&
                                  tensors_overlap(call->node, call->sources[1])));
}

static bool heads_share_keys(const struct call *call)
{
    return call->from[2] % call->sources[1]->shape[2] == 0;
}

static bool rotation_fits(const struct call *call)
{
    enum {
        ROTATED = 1,
        MODE,
        SECTIONS = 11,
        FIRST_ROTATED = 15,
        MODE_SECTIONS = 8,
        MODE_VISION = 24
    };
    const int32_t *parameters = call->parameters;
    int64_t length = (int64_t)parameters[ROTATED] * (parameters[MODE] == MODE_VISION ? 2 : 1);
    int64_t positions = call->to[2] * (parameters[MODE] & MODE_SECTIONS ? 4 : 1);
    for (int i = SECTIONS; i <= FIRST_ROTATED; i++) {
        if (parameters[i] < 0 || parameters[i] > call->to[0])
            return false;
    }
    return length > 0 && length % 2 == 0 && parameters[FIRST_ROTATED] + length <= call->to[0] &&
           call->sources[1]->shape[0] >= positions &&
           (!call->sources[2] || call->sources[2]->shape[0] >= length / 2);
}

static bool takes_some(const struct call *call)
{
    return call->to[0] <= call->from[0];
}

static bool joins_on_one_axis(const struct call *call)
{
    bool fits = (uint32_t)call->parameters[0] < VERIFY_DIMENSIONS;
    for (int axis = 0; axis < VERIFY_DIMENSIONS; axis++) {
        int64_t first = call->from[axis], second = call->sources[1]->shape[axis];
        fits &= axis == call->parameters[0] ? call->to[axis] == first + second
                                            : call->to[axis] == first && first == second;
    }
    return fits;
}

/* Older builds pad at the end alone, and have no parameters for that. */
static bool padding_fits(const struct call *call)
{
    bool fits = true;
    for (size_t axis = 0; axis < VERIFY_DIMENSIONS; axis++) {
        int64_t before = call->parameters[2 * axis], after = call->parameters[2 * axis + 1];
        int64_t added = call->to[axis] - call->from[axis];
        fits &= MIN(before, after) >= 0 && (before + after ? added == before + after : added >= 0);
    }
    return fits;
}

static bool reflection_fits(const struct call *call)
{
    return padding_fits(call) && MAX(call->parameters[0], call->parameters[1]) < call->from[0];
}

static bool shifts_fit(const struct call *call)
{
    bool fits = true;
    for (int axis = 0; axis < VERIFY_DIMENSIONS; axis++)
        fits &= llabs(call->parameters[axis]) < call->to[axis];
    return fits;
}

static bool filter_fits(const struct call *call)
{
    return call->from[0] == call->sources[1]->shape[0] - 1 + call->to[1];
}

static bool windows_fit(int64_t count, int64_t length, int64_t width, int64_t stride,
                        int64_t padding)
{
    return width > 0 && stride > 0 && padding >= 0 &&
           count == (length + 2 * padding - width) / stride + 1;
}

/* After the kind come the widths, the strides and the paddings. */
static bool pool_fits(const struct call *call)
{
    size_t axes = is_op(call->node, "POOL_2D") ? 2 : 1;
    bool fits = true;
    for (size_t axis = 0; axis < axes; axis++) {
        const int32_t *own = call->parameters + 1 + axis;
        fits &= windows_fit(call->to[axis], call->from[axis], own[0], own[axes], own[2 * axes]);
    }
    return fits;
}

/* The parameters are the strides, the paddings and the dilations, each for x and y. */
static bool kernel_fits(const struct call *call, int axis, int64_t count)
{
    const int32_t *own = call->parameters + axis;
    return own[4] > 0 && windows_fit(count, call->sources[1]->shape[axis],
                                     own[4] * (call->from[axis] - 1) + 1, own[0], own[2]);
}

static bool convolution_fits(const struct call *call)
{
    return kernel_fits(call, 0, call->to[0]) && kernel_fits(call, 1, call->to[1]);
}

static bool patches_of_image_fit(const struct call *call)
{
    return call->parameters[6] == 1 &&
           call->to[0] == call->from[0] * call->from[1] * call->from[2] &&
           kernel_fits(call, 0, call->to[1]) && kernel_fits(call, 1, call->to[2]);
}

static bool patches_of_sound_fit(const struct call *call)
{
    return call->parameters[6] == 0 && call->to[0] == call->from[0] * call->from[1] &&
           kernel_fits(call, 0, call->to[1]);
}

/* Of the rows that name an op, the first that fits counts. */
static const struct signature signatures[] = {
    {"MUL_MAT", "mncd kmCD kncd", "fqq"},
    {"MUL_MAT_ID", "mun1 kme1 kUn1 un11", "fqfi", NULL, {2, 'e'}},
    {"ADD_ID", "mun1 mun1 me11 un11", "fffi", NULL, {2, 'e'}},
    {"GET_ROWS", "kncd krcd ncd1", "fqi", NULL, {1, 'r'}},
    {"GET_ROWS", "kncd krcd ncd1", "iii", NULL, {1, 'r'}},
    {"SET_ROWS", "krcd kncd nCD1 krcd", "qrl=", NULL, {1, 'r'}},
    {"@(ADD|ADD1|SUB|MUL|DIV)", "abcd abcd ABCD", "rrr"},
    {"*GLU*", "abcd abcd abcd", "r==", has_two_sources},
    {"*GLU*", ".bcd .bcd", "r=", is_halved},
    {"CONT", "abcd abcd", "*="},
    {"CONT", ".... ....", "*=", is_copy_of_all},
    {"@(CPY|DUP)", "abcd abcd abcd", "**=", is_copy_of_all},
    {"@(CPY|DUP)", ".... .... ....", "**=", is_copy_of_all},
    {"SOFT_MAX", "kncd kncd k>CD c111", "ffrf"},
    {"FLASH_ATTN_EXT", "yhnd xnhd xsgD ysgD s>HD h111", "ffqqrf", heads_share_keys},
    {"ROPE", "xhnd xhnd >111 .111", "r=if", rotation_fits},
    {"@(SUM_ROWS|MEAN)", "1bcd abcd", "r="},
    {"SUM", "1111 abcd", "r="},
    {"ARGSORT", "abcd abcd", "if"},
    {"TOP_K", "xbcd abcd", "if", takes_some},
    {"ARGMAX", "b111 ab11", "if"},
    {"REPEAT", "abcd ABCD", "i="},
    {"REPEAT", "abcd ABCD", "r="},
    {"CONCAT", ".... .... ....", "*==", joins_on_one_axis},
    {"PAD", ".... ....", "ff", padding_fits},
    {"PAD_REFLECT_1D", ".bcd .bcd", "ff", reflection_fits},
    {"ROLL", "abcd abcd", "ff", shifts_fit},
    {"ARANGE", "x111", "f"},
    {"UPSCALE", ".... ....", "ff"},
    {"SSM_CONV", "m.s1 .ms1 xm11", "fff", filter_fits},
    {"POOL_1D", ".bcd .bcd", "fr", pool_fits},
    {"POOL_2D", "..cd ..cd", "fr", pool_fits},
    {"IM2COL", "...d ..c. ..cd", "rqr", patches_of_image_fit},
    {"IM2COL", "..d1 .c.. .cd1", "rqr", patches_of_sound_fit},
    {"CONV_2D", "..od ..co ..cd", "frf", convolution_fits},
    {"CONV_2D_DW", "..cd ..1c ..cd", "frf", convolution_fits},
};

/* For the other ops that have a reference: activations, norms and the like. */
static const struct signature one_to_one = {"*", "abcd abcd", "r="};

static bool is_named(const char *name, const char *pattern)
{
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

static const struct tensor *tensor_in(const struct graph *graph, const struct tensor *node,
                                      int place)
{
    return place == THE_RESULT ? node : source_of(graph, node, place);
}

static char letter_in(const struct signature *signature, int place, int axis)
{
    return signature->shapes[(place + 1) * ENTRY_LENGTH + axis];
}

static bool type_fits(char wanted, const struct tensor *tensor, const char *of_result)
{
    static const char *const types[] = {['f'] = "f32",
                                        ['i'] = "i32",

                                        ['l'] = "@(i32|i64)",
                                        ['r'] = "@(f32|f16|bf16)",
                                        ['q'] = "!(i+([0-9])|f64)",
                                        ['*'] = "*"};
    return wanted == '=' ? is_type(tensor, of_result) : is_named(tensor->type, types[(int)wanted]);
}

/* The length that a small letter has where it first stands. */
static int64_t length_of(const struct signature *signature, const struct graph *graph,
                         const struct tensor *node, char letter)
{
    int at = (int)(strchr(signature->shapes, letter) - signature->shapes);
    return tensor_in(graph, node, at / ENTRY_LENGTH - 1)->shape[at % ENTRY_LENGTH];
}

/* The letter that an axis is measured against, or 0. */
static char measure_of(char letter)
{
    return letter == '>' ? 'n' : isalpha(letter) ? (char)tolower(letter) : '\0';
}

static bool axis_fits(const struct signature *signature, const struct graph *graph,
                      const struct tensor *node, char letter, int64_t length)
{
    if (!measure_of(letter))
        return letter == '.' || length == 1;
    int64_t measure = length_of(signature, graph, node, measure_of(letter));
    return letter == '>'     ? length >= measure
           : isupper(letter) ? measure % length == 0
                             : length == measure;
}

static bool signature_fits(const struct signature *signature, const struct graph *graph,
                           const struct tensor *node)
{
    struct call call = {node, .to = node->shape, .parameters = node->parameters};
    for (int place = THE_RESULT; place < VERIFY_SOURCES; place++) {
        const struct tensor *tensor = tensor_in(graph, node, place);
        if (place != THE_RESULT && node->sources[place] == NO_TENSOR)
            continue;
        if (place + 1 >= (int)strlen(signature->types) ||
            !type_fits(signature->types[place + 1], tensor, node->type) ||
            !(has_dense_rows(tensor) || is_named(node->op, STRIDING_OPS)))
            return false;
        for (int axis = 0; axis < VERIFY_DIMENSIONS; axis++) {
            if (!axis_fits(signature, graph, node, letter_in(signature, place, axis),
                           tensor->shape[axis]))
                return false;
        }
        if (place != THE_RESULT)
            call.sources[place] = tensor;
    }
    call.from = call.sources[0] ? call.sources[0]->shape : NULL;
    return !signature->fits || signature->fits(&call);
}

/* NULL if none fits. The node must have the sources that its reference needs. */
static const struct signature *signature_of(const struct graph *graph, const struct tensor *node)
{
    bool is_listed = false;
    for (const struct signature *at = signatures; at < signatures + COUNT_OF(signatures); at++) {
        if (!is_named(node->op, at->ops))
            continue;
        if (signature_fits(at, graph, node))
            return at;
        is_listed = true;
    }
    return !is_listed && signature_fits(&one_to_one, graph, node) ? &one_to_one : NULL;
}

/* -1, for no expert, is refused too: older builds would write before their lists. */
static bool indexes_are_below(const struct op_case *op_case, const struct tensor *indexes,
                              int64_t limit)
{
    const struct graph *graph = &op_case->graph;
    const struct tensor *producer = producer_of(graph, indexes);
    if (producer->flags & TENSOR_COMPUTED)
        return is_named(producer->op, "@(ARGSORT|TOP_K)") &&
               source_of(graph, producer, 0)->shape[0] <= limit;
    const struct stored *stored = &op_case->stored[index_of(graph, producer)];
    if (bytes_of_values(indexes) > stored->bytes.count)
        return false;
    for (int64_t i = 0; i < indexes->shape[0] * rows_of(indexes); i++) {
        struct cells cell = cells_in_row(indexes, i / indexes->shape[0], i % indexes->shape[0], 1);
        uint64_t index = 0;
        stored_read(stored, offset_of(indexes, cell.at), indexes->block_size, &index);
        if (index >= (uint64_t)limit)
            return false;
    }
    return true;
}

/* A kernel may take a tensor for contiguous, or its rows, and must stay within it even then. */
static bool layout_fits(const struct graph *graph, const struct tensor *tensor)
{
    bool is_aligned = tensor->view_offset % tensor->block_size == 0;
    for (int axis = 0; axis < VERIFY_DIMENSIONS; axis++)
        is_aligned &= tensor->strides[axis] % tensor->block_size == 0 && tensor->strides[axis] > 0;
    if (!is_aligned || tensor_size(tensor) < bytes_of_values(tensor) ||
        (is_type(tensor, "i64") && tensor->block_size != sizeof(int64_t)))
        return false;
    if (tensor->flags & TENSOR_VIEW)
        return is_named(tensor->op, "@(VIEW|RESHAPE|PERMUTE|TRANSPOSE)") &&
               is_type(tensor, source_of(graph, tensor, 0)->type) &&
               producer_of(graph, tensor)->flags & TENSOR_COMPUTED;
    if (!(tensor->flags & TENSOR_COMPUTED) || is_named(tensor->op, "@(CPY|CONV_2D_DW)"))
        return true;
    return tensor->viewed == NO_TENSOR ? is_contiguous(tensor) : has_dense_rows(tensor);
}

/* Indexes are checked once, and so nothing may write over them. */
static bool writes_over_indexes(const struct graph *graph, const struct tensor *node)
{
    return node->viewed != NO_TENSOR && holds_indexes(node) && graph->node_count > 1;
}

const char *case_misfit(const struct op_case *op_case)
{
    const struct graph *graph = &op_case->graph;
    for (size_t i = 0; i < graph->tensor_count; i++) {
        if (!layout_fits(graph, &graph->tensors[i]))
            return format("tensor %zu has a layout that ggml would not make", i);
    }
    group_each (node, graph, case_group(op_case)) {
        const char *obstacle = reference_obstacle(graph, node);
        if (obstacle)
            return format("its %s cannot be checked, because %s", node->op, obstacle);
        const struct signature *signature = signature_of(graph, node);
        if (!signature || writes_over_indexes(graph, node))
            return format("the shapes, strides, types and parameters of its %s do not fit together",
                          node->op);
        if (signature->indexes.place &&
            !indexes_are_below(op_case, source_of(graph, node, signature->indexes.place),
                               length_of(signature, graph, node, signature->indexes.letter)))
            return format("the indexes of its %s are missing or out of range", node->op);
    }
    return NULL;
}

char axis_letter(const struct graph *graph, const struct tensor *node, int place, int axis)
{
    const struct signature *signature = signature_of(graph, node);
    char letter = letter_in(signature, place, axis), measure = measure_of(letter);
    if (!measure || measure >= 'x')
        return 0;
    if (tensor_in(graph, node, place)->shape[axis] == length_of(signature, graph, node, measure))
        return measure;
    return letter == '>' ? '\0' : letter;
}
