/* Packs items for a temporary file, without a branch.
 *
 * Each word of an item is stored as its difference from that of the item before, in as few bytes as
 * that needs. Their sizes come first, in four bits each. */
#include "tool/trace/import/item.h"

#include "core/format/varint.h"

enum {
    SIZES_SIZE = ITEM_WORDS / 2
};

_Static_assert(ITEM_WORDS == 6, "the sizes are three bytes, and the loops are unrolled");

static inline uint64_t word_at(const void *bytes, size_t index)
{
    uint64_t word = 0;
    memcpy(&word, (const char *)bytes + index * sizeof word, sizeof word);
    return word;
}

size_t item_pack(char *out, const struct item *item, const struct item *before)
{
    uint32_t sizes = 0;
    size_t at = SIZES_SIZE;
#pragma GCC unroll 6
    for (size_t i = 0; i < ITEM_WORDS; i++) {
        uint64_t change = zigzag((int64_t)(word_at(item, i) - word_at(before, i)));
        uint32_t size = (uint32_t)(71 - __builtin_clzll(change | 1)) / 8 - (change == 0);
        memcpy(out + at, &change, sizeof change);
        at += size;
        sizes |= size << 4 * i;
    }
    memcpy(out, &sizes, SIZES_SIZE);
    return at;
}

size_t item_unpack(const char *packed, struct item *item)
{
    static const uint64_t masks[16] = {0,          0xFF,         0xFFFF,         0xFFFFFF,
                                       0xFFFFFFFF, 0xFFFFFFFFFF, 0xFFFFFFFFFFFF, 0xFFFFFFFFFFFFFF,
                                       UINT64_MAX};
    uint64_t sizes = word_at(packed, 0);
    size_t at = SIZES_SIZE;
#pragma GCC unroll 6
    for (size_t i = 0; i < ITEM_WORDS; i++) {
        size_t size = sizes >> 4 * i & 15;
        uint64_t word =
            word_at(item, i) + (uint64_t)unzigzag(word_at(packed + at, 0) & masks[size]);
        memcpy((char *)item + i * sizeof word, &word, sizeof word);
        at += size;
    }
    return at;
}
