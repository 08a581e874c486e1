/* The layouts of ggml's blocks. Each function gives value `i` of a block a formula of its own. */
#include "tool/verify/types.h"

#include <math.h>

#include "core/tensor/value.h"

static float half_at(const uint8_t *bytes)
{
    return value_at(SONDE_F16, (const char *)bytes);
}

/* Of 2 * `run` values in `run` bytes: the low halves hold the first ones. */
static inline int nibble(const uint8_t *bytes, int run, int i)
{
    return i < run ? bytes[i] & 15 : bytes[i - run] >> 4;
}

static inline int bit(const uint8_t *bytes, int i)
{
    return bytes[i / 8] >> i % 8 & 1;
}

/* Of 256 values in 64 bytes: each half of them takes 32 bytes, and each 32 values a pair of bits.
 */
static inline int bit_pair(const uint8_t *bytes, int i)
{
    return bytes[i / 128 * 32 + i % 32] >> i % 128 / 32 * 2 & 3;
}

static void decode_f32(const uint8_t *block, float *out)
{
    memcpy(out, block, sizeof *out);
}

static void decode_f16(const uint8_t *block, float *out)
{
    *out = half_at(block);
}

static void decode_bf16(const uint8_t *block, float *out)
{
    *out = value_at(SONDE_BF16, (const char *)block);
}

static void decode_i32(const uint8_t *block, float *out)
{
    int32_t number = 0;
    memcpy(&number, block, sizeof number);
    *out = (float)number;
}

static void decode_q8_0(const uint8_t *block, float *out)
{
    float scale = half_at(block);
    for (int i = 0; i < 32; i++)
        out[i] = scale * (float)(int8_t)block[2 + i];
}

static void decode_q4_0(const uint8_t *block, float *out)
{
    float scale = half_at(block);
    for (int i = 0; i < 32; i++)
        out[i] = scale * (float)(nibble(block + 2, 16, i) - 8);
}

static void decode_q4_1(const uint8_t *block, float *out)
{
    float scale = half_at(block), least = half_at(block + 2);
    for (int i = 0; i < 32; i++)
        out[i] = scale * (float)nibble(block + 4, 16, i) + least;
}

static void decode_q5_0(const uint8_t *block, float *out)
{
    float scale = half_at(block);
    for (int i = 0; i < 32; i++)
        out[i] = scale * (float)(nibble(block + 6, 16, i) + 16 * bit(block + 2, i) - 16);
}

static void decode_q5_1(const uint8_t *block, float *out)
{
    float scale = half_at(block), least = half_at(block + 2);
    for (int i = 0; i < 32; i++)
        out[i] = scale * (float)(nibble(block + 8, 16, i) + 16 * bit(block + 4, i)) + least;
}

static void decode_q2_k(const uint8_t *block, float *out)
{
    float scale = half_at(block + 80), offset = half_at(block + 82);
    for (int i = 0; i < 256; i++)
        out[i] = scale * (float)((block[i / 16] & 15) * bit_pair(block + 16, i)) -
                 offset * (float)(block[i / 16] >> 4);
}

static void decode_q3_k(const uint8_t *block, float *out)
{
    const uint8_t *scales = block + 96;
    float whole = half_at(block + 108);
    for (int part = 0; part < 16; part++) {
        int scale = nibble(scales, 8, part) + 16 * (scales[8 + part % 4] >> part / 4 * 2 & 3) - 32;
        for (int i = part * 16; i < part * 16 + 16; i++)
            out[i] =
                whole *
                (float)(scale * (bit_pair(block + 32, i) + 4 * (block[i % 32] >> i / 32 & 1) - 4));
    }
}

/* q4_K and q5_K have eight parts, whose scales and offsets of six bits share twelve bytes. */
static void decode_parts(const uint8_t *block, const uint8_t *fifth_bits, const uint8_t *nibbles,
                         float *out)
{
    const uint8_t *packed = block + 4;
    for (int part = 0; part < 8; part++) {
        int sixes[2];
        for (int which = 0; which < 2; which++) {
            int byte = packed[which * 4 + part % 4];
            sixes[which] =
                part < 4 ? byte & 63 : (packed[4 + part] >> which * 4 & 15) + (byte >> 6) * 16;
        }
        float scale = half_at(block) * (float)sixes[0];
        float offset = half_at(block + 2) * (float)sixes[1];
        for (int i = 0; i < 32; i++) {
            int level = (nibbles[part / 2 * 32 + i] >> part % 2 * 4 & 15) +
                        (fifth_bits ? 16 * (fifth_bits[i] >> part & 1) : 0);
            out[part * 32 + i] = scale * (float)level - offset;
        }
    }
}

static void decode_q4_k(const uint8_t *block, float *out)
{
    decode_parts(block, NULL, block + 16, out);
}

static void decode_q5_k(const uint8_t *block, float *out)
{
    decode_parts(block, block + 16, block + 48, out);
}

static void decode_q6_k(const uint8_t *block, float *out)
{
    float scale = half_at(block + 208);
    for (int i = 0; i < 256; i++) {
        int level =
            nibble(i < 128 ? block : block + 64, 64, i % 128) + 16 * bit_pair(block + 128, i);
        out[i] = scale * (float)((int8_t)block[192 + i / 16] * (level - 32));
    }
}

static void decode_iq4(float scale, const uint8_t *nibbles, float *out)
{
    static const float levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                   1,    13,   25,  38,  53,  69,  89,  113};
    for (int i = 0; i < 32; i++)
        out[i] = scale * levels[nibble(nibbles, 16, i)];
}

static void decode_iq4_nl(const uint8_t *block, float *out)
{
    decode_iq4(half_at(block), block + 2, out);
}

static void decode_iq4_xs(const uint8_t *block, float *out)
{
    for (size_t part = 0; part < 8; part++) {
        int scale = (block[4 + part / 2] >> part % 2 * 4 & 15) +
                    16 * (block[2 + part / 4] >> part % 4 * 2 & 3) - 32;
        decode_iq4(half_at(block) * (float)scale, block + 8 + part * 16, out + part * 32);
    }
}

static void decode_mxfp4(const uint8_t *block, float *out)
{
    static const float sizes[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
    float scale = ldexpf(1, block[0] - 127);
    for (int i = 0; i < 32; i++) {
        int code = nibble(block + 1, 16, i);
        out[i] = (code & 8 ? -scale : scale) * sizes[code & 7];
    }
}

static const struct number_type types[] = {
    {"f32", 1, 4, decode_f32},
    {"f16", 1, 2, decode_f16},
    {"q8_0", 32, 34, decode_q8_0, 1.0 / 127},
    {"bf16", 1, 2, decode_bf16},
    {"i32", 1, 4, decode_i32},
    {"q4_0", 32, 18, decode_q4_0, 1.0 / 8},
    {"q4_1", 32, 20, decode_q4_1, 2.0 / 15},
    {"q5_0", 32, 22, decode_q5_0, 1.0 / 16},
    {"q5_1", 32, 24, decode_q5_1, 2.0 / 31},
    {"q2_K", 256, 84, decode_q2_k},
    {"q3_K", 256, 110, decode_q3_k},
    {"q4_K", 256, 144, decode_q4_k},
    {"q5_K", 256, 176, decode_q5_k},
    {"q6_K", 256, 210, decode_q6_k},
    {"iq4_nl", 32, 18, decode_iq4_nl, 24.0 / 113},
    {"iq4_xs", 256, 136, decode_iq4_xs},
    {"mxfp4", 32, 17, decode_mxfp4},
};

const struct number_type *type_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(types[i].name, name) == 0)
            return &types[i];
    }
    return NULL;
}
