/* The search for a shader's workgroup size.
 *
 * Parser: target/probes/vulkan/spirv.c */
#include "fuzz.h"
#include "target/probes/vulkan/vulkan.h"

void fuzz(struct text input)
{
    static const VkSpecializationMapEntry entries[] = {{5, 0, 4}, {6, 4, 4}, {7, 0, 8}};
    size_t count = input.size / sizeof(uint32_t);
    uint32_t *words = allocate(count, sizeof *words);
    memcpy(words, input.bytes, count * sizeof *words);
    const VkSpecializationInfo given = {COUNT_OF(entries), entries, count % 9, &(uint64_t){64}};
    uint32_t workgroup[3];
    spirv_workgroup(words, count, "main", count % 10 ? &given : NULL, workgroup);
}
