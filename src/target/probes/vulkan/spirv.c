/* Finds a compute shader's workgroup size in its SPIR-V. */
#include "target/probes/vulkan/vulkan.h"

enum {
    HEADER_WORDS = 5,
    OP_ENTRY_POINT = 15,
    OP_EXECUTION_MODE = 16,
    OP_CONSTANT = 43,
    OP_CONSTANT_COMPOSITE = 44,
    OP_SPEC_CONSTANT = 50,
    OP_SPEC_CONSTANT_COMPOSITE = 51,
    OP_FUNCTION = 54,
    OP_DECORATE = 71,
    OP_EXECUTION_MODE_ID = 331,
    MODE_LOCAL_SIZE = 17,
    MODE_LOCAL_SIZE_ID = 38,
    DECORATION_SPEC_ID = 1,
    DECORATION_BUILT_IN = 11,
    BUILT_IN_WORKGROUP_SIZE = 25,
    ANY = 0 /* no id, mode or decoration that is sought here is 0 */
};

struct code {
    const uint32_t *words;
    size_t count;
    const VkSpecializationInfo *specialization;
};

/* The operands of the next such instruction after `from`, which has `least` or more of them. */
static const uint32_t *find(const struct code *code, const uint32_t *from, uint32_t op,
                            size_t least, uint32_t first, uint32_t second)
{
    size_t at = from ? (size_t)(from - 1 - code->words) + (from[-1] >> 16) : HEADER_WORDS;
    while (at < code->count) {
        size_t length = code->words[at] >> 16;
        uint32_t found = code->words[at] & 0xFFFF;
        if (length == 0 || length > code->count - at || found == OP_FUNCTION)
            break;
        const uint32_t *operands = code->words + at + 1;
        if (found == op && length > least && (first == ANY || operands[0] == first) &&
            (second == ANY || operands[1] == second))
            return operands;
        at += length;
    }
    return NULL;
}

/* 0 for one that is computed from others. */
static uint32_t constant(const struct code *code, uint32_t id)
{
    const uint32_t *fixed = find(code, NULL, OP_CONSTANT, 3, ANY, id);
    const uint32_t *usual = fixed ? fixed : find(code, NULL, OP_SPEC_CONSTANT, 3, ANY, id);
    const uint32_t *number = find(code, NULL, OP_DECORATE, 3, id, DECORATION_SPEC_ID);
    const VkSpecializationInfo *given = code->specialization;
    uint32_t value = usual ? usual[2] : 0;
    for (uint32_t i = 0; number && given && i < given->mapEntryCount; i++) {
        const VkSpecializationMapEntry *entry = &given->pMapEntries[i];
        if (entry->constantID == number[2] && entry->size == sizeof value &&
            entry->offset + sizeof value <= given->dataSize)
            memcpy(&value, (const char *)given->pData + entry->offset, sizeof value);
    }
    return value;
}

/* The ids of three constants, which take precedence over any execution mode. */
static const uint32_t *built_in_size(const struct code *code)
{
    const uint32_t *mark = NULL;
    do
        mark = find(code, mark, OP_DECORATE, 3, ANY, DECORATION_BUILT_IN);
    while (mark && mark[2] != BUILT_IN_WORKGROUP_SIZE);
    const uint32_t *vector =
        mark ? find(code, NULL, OP_SPEC_CONSTANT_COMPOSITE, 5, ANY, mark[0]) : NULL;
    if (mark && !vector)
        vector = find(code, NULL, OP_CONSTANT_COMPOSITE, 5, ANY, mark[0]);
    return vector ? vector + 2 : NULL;
}

static uint32_t function_named(const struct code *code, const char *name)
{
    const uint32_t *entry = NULL;
    do
        entry = find(code, entry, OP_ENTRY_POINT, 3 + strlen(name) / 4, ANY, ANY);
    while (entry && memcmp(entry + 2, name, strlen(name) + 1) != 0);
    return entry ? entry[1] : ANY;
}

void spirv_workgroup(const uint32_t *words, size_t count, const char *entry_point,
                     const VkSpecializationInfo *specialization, uint32_t workgroup[3])
{
    const struct code code = {words, count, specialization};
    uint32_t function = function_named(&code, entry_point);
    const uint32_t *plain = find(&code, NULL, OP_EXECUTION_MODE, 5, function, MODE_LOCAL_SIZE);
    const uint32_t *by_id =
        find(&code, NULL, OP_EXECUTION_MODE_ID, 5, function, MODE_LOCAL_SIZE_ID);
    const uint32_t *ids = built_in_size(&code);
    ids = ids || !by_id ? ids : by_id + 2;
    for (size_t i = 0; i < 3; i++)
        workgroup[i] = ids ? constant(&code, ids[i]) : plain ? plain[2 + i] : 0;
    if (workgroup[1] == 0 || workgroup[2] == 0)
        workgroup[0] = 0;
}
