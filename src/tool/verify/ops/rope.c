/* Rotary position embeddings: plain, NeoX's, those with a position for each axis of an image, and
 * YaRN's scaling. */
#include "tool/verify/reference.h"

/* The places of its parameters. */
enum {
    ROTATED = 1,
    MODE,
    KEEPS_FRACTIONS,
    TRAINED_LENGTH,
    BASE,
    SCALE,
    YARN_SHARE,
    MAGNITUDE,
    BETA_FAST,
    BETA_SLOW,
    SECTIONS,
    FIRST_ROTATED = 15
};

enum mode {
    MODE_PLAIN = 0,
    MODE_NEOX = 2,
    MODE_SECTIONS = 8,
    MODE_VISION = 24,
    MODE_INTERLEAVED = 40
};

enum {
    AXES = 4
};

/* Which of a token's positions turns this pair. An encoder counts pairs anew in each section. */
static int axis_of(const struct tensor *node, int64_t *pair)
{
    const int32_t *sections = node->parameters + SECTIONS;
    int64_t total = (int64_t)sections[0] + sections[1] + sections[2] + sections[3];
    if (!(node->parameters[MODE] & MODE_SECTIONS) || total <= 0)
        return 0;
    int64_t place = *pair % total;
    if (node->parameters[MODE] == MODE_INTERLEAVED)
        return place / 3 < sections[place % 3] ? (int)(place % 3) : AXES - 1;
    int axis = 0;
    for (; axis < AXES - 1 && place >= sections[axis]; axis++)
        place -= sections[axis];
    *pair = node->parameters[MODE] == MODE_VISION ? place : *pair;
    return axis;
}

/* The pair that makes so many turns over the length that the model was trained on. */
static double pair_with_turns(const struct tensor *node, double turns)
{
    return node->parameters[ROTATED] * log(node->parameters[TRAINED_LENGTH] / (turns * 2 * M_PI)) /
           (2 * log(real_parameter(node, BASE)));
}

/* YaRN leaves the fast pairs unscaled, and blends into the slow ones. */
static double scale_of(const struct tensor *node, int64_t pair)
{
    double scale = real_parameter(node, SCALE), share = real_parameter(node, YARN_SHARE);
    if (share == 0)
        return scale;
    double fast = pair_with_turns(node, real_parameter(node, BETA_FAST));
    double slow = pair_with_turns(node, real_parameter(node, BETA_SLOW));
    fast = fmax(node->parameters[KEEPS_FRACTIONS] ? fast : floor(fast), 0);
    slow = fmin(node->parameters[KEEPS_FRACTIONS] ? slow : ceil(slow),
                node->parameters[ROTATED] - 1.0);
    double slowness = fmin(fmax(((double)pair - fast) / fmax(slow - fast, 0.001), 0), 1);
    return scale + (1 - scale) * share * (1 - slowness);
}

/* A kernel works in f32, and may reach a pair's frequency by as many multiplications. A device
 * takes a power by way of a logarithm, which Vulkan lets err by 8 units for each. */
static struct estimate angle_of(struct reference *reference, const struct tensor *node,
                                int64_t token, int64_t pair)
{
    const struct tensor *factors = operand(reference, node, 2);
    int64_t power = pair;
    int axis = axis_of(node, &power);
    int64_t position = stored_index(&reference->operands, operand(reference, node, 1),
                                    token + axis * node->shape[2], 0, 0);
    double angle =
        (double)position * scale_of(node, pair) *
        pow(real_parameter(node, BASE), -2.0 * (double)power / node->parameters[ROTATED]);
    angle /= factors ? estimate_at(reference, factors, pair, 0, 0, 0).value : 1;
    double roundings = runs_on_device(node) ? 8 * M_LN2 * (double)power + 16 : (double)power + 4;
    return (struct estimate){angle,
                             square(angle * F32_UNIT * roundings) + square(function_error(node))};
}

static void rotate(struct reference *reference, const struct tensor *node, struct cells cells,
                   struct estimate *out)
{
    const struct tensor *source = operand(reference, node, 0);
    enum mode mode = (enum mode)node->parameters[MODE];
    int64_t first = node->parameters[FIRST_ROTATED];
    int64_t pairs = mode == MODE_VISION ? node->parameters[ROTATED] : node->parameters[ROTATED] / 2;
    bool is_known = mode == MODE_PLAIN || mode == MODE_NEOX || mode == MODE_SECTIONS ||
                    mode == MODE_VISION || mode == MODE_INTERLEAVED;
    if (!is_known || source->shape[0] != node->shape[0] || first < 0 ||
        first + 2 * pairs > node->shape[0]) {
        reference->operands.problem = "it rotates in a way that Sonde does not know";
        return;
    }
    double magnitude = real_parameter(node, MAGNITUDE);
    if (real_parameter(node, YARN_SHARE) != 0)
        magnitude *= 1 - 0.1 * log(real_parameter(node, SCALE));
    SCOPED struct estimate *row = whole_row(reference, source, cells);
    for (int64_t i = 0; i < cells.count; i++) {
        int64_t place = cells.at[0] + i - first;
        struct estimate own = out[i] = row[first + place];
        if (place < 0 || place >= 2 * pairs)
            continue;
        int64_t apart = mode == MODE_PLAIN ? 1 : pairs;
        bool is_second = place / apart % 2;
        struct estimate other = row[first + place + (is_second ? -apart : apart)];
        struct estimate angle =
            angle_of(reference, node, cells.at[2], mode == MODE_PLAIN ? place / 2 : place % pairs);
        out[i].value = magnitude * (own.value * cos(angle.value) +
                                    (is_second ? 1 : -1) * other.value * sin(angle.value));
        out[i].variance =
            square(magnitude) * (own.variance + other.variance +
                                 (square(own.value) + square(other.value)) * angle.variance);
    }
}

const struct op rope_ops[] = {{"ROPE", rotate, 2, 3, VERIFY_PARAMETERS}, {0}};
