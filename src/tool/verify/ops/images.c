/* Ops on images and sounds: convolutions, pooling and resizing. */
#include "tool/verify/reference.h"

/* Pixels are read one by one, each at the cost of so many terms of a product. */
enum {
    PIXEL_COST = 32
};

/* Where a window lies on one axis. */
struct window {
    int64_t start;
    int64_t step;
};

/* For an op whose parameters are the strides, the paddings and the dilations, each for x and y. */
static struct window window_of(const struct tensor *node, int axis, int64_t place)
{
    return (struct window){place * node->parameters[axis] - node->parameters[2 + axis],
                           node->parameters[4 + axis]};
}

static bool is_inside(const struct tensor *image, int64_t x, int64_t y)
{
    return x >= 0 && x < image->shape[0] && y >= 0 && y < image->shape[1];
}

/* 0 in the padding. */
static struct estimate pixel(struct reference *reference, const struct tensor *image, int64_t x,
                             int64_t y, int64_t channel, int64_t number)
{
    return is_inside(image, x, y) ? estimate_at(reference, image, x, y, channel, number)
                                  : (struct estimate){0};
}

/* A row is one window over all channels. For a sound, the channels take the place of y. */
static void windows_as_rows(struct reference *reference, const struct tensor *node,
                            struct cells cells, struct estimate *out)
{
    const struct tensor *image = operand(reference, node, 1);
    bool is_2d = node->parameters[6] == 1;
    int64_t width = operand(reference, node, 0)->shape[0];
    int64_t height = is_2d ? operand(reference, node, 0)->shape[1] : 1;
    struct window x = window_of(node, 0, cells.at[1]), y = window_of(node, 1, cells.at[2]);
    for (int64_t i = 0; i < cells.count; i++) {
        int64_t place = cells.at[0] + i, channel = place / width / height;
        int64_t column = x.start + place % width * x.step;
        out[i] = is_2d ? pixel(reference, image, column, y.start + place / width % height * y.step,
                               channel, cells.at[3])
                       : pixel(reference, image, column, channel, cells.at[2], 0);
    }
}

static int64_t kernel_cost(const struct graph *graph, const struct tensor *node)
{
    const int64_t *shape = source_of(graph, node, 0)->shape;
    return shape[0] * shape[1] * shape[2] * PIXEL_COST;
}

/* Depthwise, a kernel has one channel, and reads the one that it writes. */
static void convolve(struct reference *reference, const struct tensor *node, struct cells cells,
                     struct estimate *out)
{
    const struct tensor *kernel = operand(reference, node, 0), *image = operand(reference, node, 1);
    int64_t width = kernel->shape[0], height = kernel->shape[1];
    int64_t length = width * height * kernel->shape[2];
    int64_t first_channel = is_op(node, "CONV_2D_DW") ? cells.at[2] : 0;
    SCOPED float *weights = allocate((size_t)length, sizeof *weights);
    SCOPED float *patch = allocate((size_t)length, sizeof *patch);
    for (int64_t row = 0; row < length / width; row++)
        read_floats(reference, kernel,
                    (struct cells){{0, row % height, row / height, cells.at[2]}, width},
                    weights + row * width);
    for (int64_t i = 0; i < cells.count; i++) {
        struct window x = window_of(node, 0, cells.at[0] + i), y = window_of(node, 1, cells.at[1]);
        for (int64_t k = 0; k < length; k++)
            patch[k] = (float)pixel(reference, image, x.start + k % width * x.step,
                                    y.start + k / width % height * y.step,
                                    first_channel + k / width / height, cells.at[3])
                           .value;
        SCOPED struct activations *activations =
            activations_of(patch, length, node, kernel, length);
        out[i] = dot_product(activations, weights);
    }
}

/* A weighted sum of pixels. */
struct blend {
    double sum;
    double magnitudes;
    double weights;
    int64_t count;
};

static void blend_in(struct blend *blend, double weight, double value)
{
    blend->sum += weight * value;
    blend->magnitudes += fabs(value);
    blend->weights += weight;
    blend->count++;
}

static int64_t filter_cost(const struct graph *graph, const struct tensor *node)
{
    return source_of(graph, node, 1)->shape[0] * PIXEL_COST;
}

/* Each column has a filter of its own, which runs along the tokens. */
static void filter_channels(struct reference *reference, const struct tensor *node,
                            struct cells cells, struct estimate *out)
{
    const struct tensor *signal = operand(reference, node, 0),
                        *filters = operand(reference, node, 1);
    for (int64_t i = 0; i < cells.count; i++) {
        struct blend blend = {0};
        for (int64_t k = 0; k < filters->shape[0]; k++)
            blend_in(
                &blend, 1,
                estimate_at(reference, filters, k, cells.at[0] + i, 0, 0).value *
                    estimate_at(reference, signal, cells.at[1] + k, cells.at[0] + i, cells.at[2], 0)
                        .value);
        out[i] = (struct estimate){blend.sum, square(sum_error(blend.count) * blend.magnitudes)};
    }
}

/* POOL_2D has each size, stride and padding for x and y, and POOL_1D for x alone. */
static int64_t pool_parameter(const struct tensor *node, int which, int axis)
{
    if (is_op(node, "POOL_2D"))
        return node->parameters[1 + 2 * which + axis];
    return axis == 0 ? node->parameters[1 + which] : which < 2;
}

static int64_t pool_cost(const struct graph *graph, const struct tensor *node)
{
    int64_t area = MAX(pool_parameter(node, 0, 0), 1) * MAX(pool_parameter(node, 0, 1), 1);
    return MIN(area, INT32_MAX) * PIXEL_COST;
}

/* In two dimensions the padding counts toward a mean, and in one it does not. */
static void pool(struct reference *reference, const struct tensor *node, struct cells cells,
                 struct estimate *out)
{
    const struct tensor *image = operand(reference, node, 0);
    int64_t width = MAX(pool_parameter(node, 0, 0), 1),
            area = width * MAX(pool_parameter(node, 0, 1), 1);
    int64_t top = cells.at[1] * pool_parameter(node, 1, 1) - pool_parameter(node, 2, 1);
    for (int64_t i = 0; i < cells.count; i++) {
        int64_t left = (cells.at[0] + i) * pool_parameter(node, 1, 0) - pool_parameter(node, 2, 0);
        struct blend blend = {0};
        double largest = NAN;
        for (int64_t k = 0; k < area; k++) {
            if (!is_inside(image, left + k % width, top + k / width))
                continue;
            double value =
                pixel(reference, image, left + k % width, top + k / width, cells.at[2], cells.at[3])
                    .value;
            blend_in(&blend, 1, value);
            largest = fmax(largest, value);
        }
        double count = is_op(node, "POOL_2D") ? (double)area : blend.weights;
        out[i] = (struct estimate){node->parameters[0] == 0 ? largest : blend.sum / count,
                                   square(sum_error(area) * blend.magnitudes / count)};
    }
}

/* ggml_scale_mode and its flags. */
enum {
    NEAREST,
    BILINEAR,
    BICUBIC,
    MODE_BITS = 0xFF,
    ALIGNS_CORNERS = 1 << 8,
    SMOOTHS = 1 << 9
};

/* The pixels of one axis that go into a resized one. */
struct reach {
    double centre;
    double width; /* of the filter, in pixels */
    int64_t first;
    int64_t last;
};

static struct reach reach_of(const struct tensor *node, int64_t from, int64_t to, int64_t place)
{
    int flags = node->parameters[0], mode = flags & MODE_BITS;
    bool aligns = flags & ALIGNS_CORNERS;
    double scale = aligns && from > 1 && to > 1 ? (double)(to - 1) / (double)(from - 1)
                                                : (double)to / (double)from;
    if (mode == NEAREST) {
        int64_t nearest = (int64_t)((float)place / (float)scale);
        return (struct reach){(double)nearest, 1, nearest, nearest};
    }
    double offset = aligns ? 0 : 0.5, centre = ((double)place + offset) / scale - offset;
    double width = flags & SMOOTHS ? fmax(1 / scale, 1) : 1, radius = width * mode;
    struct reach reach = {centre, width, (int64_t)floor(centre - radius) + 1,
                          (int64_t)floor(centre + radius)};
    if (flags & SMOOTHS)
        reach = (struct reach){centre, width, MAX(reach.first, 0), MIN(reach.last, from - 1)};
    return reach;
}

/* A triangle, or Keys' cubic with PyTorch's -0.75. */
static double filter_weight(const struct tensor *node, struct reach reach, int64_t place)
{
    double x = fabs((double)place - reach.centre) / reach.width;
    if ((node->parameters[0] & MODE_BITS) != BICUBIC)
        return 1 - x;
    return x <= 1 ? (1.25 * x - 2.25) * x * x + 1 : -0.75 * (x - 1) * square(x - 2);
}

static int64_t resize_cost(const struct graph *graph, const struct tensor *node)
{
    const int64_t *shape = source_of(graph, node, 0)->shape;
    return (4 + 2 * shape[0] / node->shape[0]) * (4 + 2 * shape[1] / node->shape[1]) * PIXEL_COST;
}

/* A kernel finds a pixel's place in f32, so its weights err by a rounding of that. */
static void resize(struct reference *reference, const struct tensor *node, struct cells cells,
                   struct estimate *out)
{
    const struct tensor *image = operand(reference, node, 0);
    const int64_t *from = image->shape, *to = node->shape;
    int flags = node->parameters[0];
    if (flags & SMOOTHS ? flags != (SMOOTHS | BILINEAR)
                        : (unsigned)(flags & ~ALIGNS_CORNERS) > BICUBIC) {
        reference->operands.problem = "it resizes in a way that Sonde does not know";
        return;
    }
    struct reach y = reach_of(node, from[1], to[1], cells.at[1]);
    for (int64_t i = 0; i < cells.count; i++) {
        struct reach x = reach_of(node, from[0], to[0], cells.at[0] + i);
        struct blend blend = {0};
        for (int64_t row = y.first; row <= y.last; row++) {
            for (int64_t column = x.first; column <= x.last; column++)
                blend_in(&blend, filter_weight(node, x, column) * filter_weight(node, y, row),
                         pixel(reference, image, MIN(MAX(column, 0), from[0] - 1),
                               MIN(MAX(row, 0), from[1] - 1), cells.at[2] * from[2] / to[2],
                               cells.at[3] * from[3] / to[3])
                             .value);
        }
        double error = sum_error(blend.count) + 2 * F32_UNIT * (fabs(x.centre) + fabs(y.centre));
        out[i] = (struct estimate){blend.sum / blend.weights,
                                   square(error * blend.magnitudes / blend.weights)};
    }
}

const struct op image_ops[] = {
    {"IM2COL", windows_as_rows, 2, 2, 7},
    {"CONV_2D", convolve, 2, 2, 6, kernel_cost},
    {"CONV_2D_DW", convolve, 2, 2, 6, kernel_cost},
    {"SSM_CONV", filter_channels, 2, 2, 0, filter_cost},
    {"POOL_1D", pool, 1, 1, 4, pool_cost},
    {"POOL_2D", pool, 1, 1, 7, pool_cost},
    {"UPSCALE", resize, 1, 1, 1, resize_cost},
    {0},
};
