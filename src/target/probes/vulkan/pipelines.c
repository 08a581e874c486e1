/* Gives each compute pipeline a name and a workgroup size. */
#include "core/hash.h"
#include "target/probes/vulkan/vulkan.h"

struct module {
    struct entry head;
    const char *name;
    size_t size;
    uint32_t words[];
};

static VkResult create_module(VkDevice handle, const VkShaderModuleCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkShaderModule *made)
{
    struct device *device = device_of(handle);
    VkResult result = device->CreateShaderModule(handle, info, allocator, made);
    LOCKED();
    struct module *module =
        result == VK_SUCCESS && !table_find(&device->modules, HANDLE(*made))
            ? table_get(&device->modules, HANDLE(*made), sizeof *module + info->codeSize)
            : NULL;
    if (module) {
        module->size = info->codeSize;
        memcpy(module->words, info->pCode, info->codeSize);
    }
    return result;
}

static void destroy_module(VkDevice handle, VkShaderModule module,
                           const VkAllocationCallbacks *allocator)
{
    struct device *device = device_of(handle);
    {
        LOCKED();
        table_remove(&device->modules, HANDLE(module));
    }
    device->DestroyShaderModule(handle, module, allocator);
}

static void describe(struct device *device, struct pipeline *pipeline,
                     const VkPipelineShaderStageCreateInfo *stage)
{
    const struct module *module = table_find(&device->modules, HANDLE(stage->module));
    const uint32_t *words = module ? module->words : NULL;
    size_t size = module ? module->size : 0;
    for (const VkBaseInStructure *item = stage->pNext; item && !words; item = item->pNext) {
        if (item->sType == VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO) {
            words = ((const VkShaderModuleCreateInfo *)item)->pCode;
            size = ((const VkShaderModuleCreateInfo *)item)->codeSize;
        }
    }
    spirv_workgroup(words, size / sizeof *words, stage->pName, stage->pSpecializationInfo,
                    pipeline->workgroup);
    /* Nearly every entry point is called main, so the code's hash tells them apart. */
    char name[256];
    snprintf(name, sizeof name, "%s#%08x", stage->pName,
             words ? (uint32_t)hash_bytes(words, size) : 0);
    pipeline->name = module && module->name ? module->name : gpu_keep(name);
}

static VkResult create_pipelines(VkDevice handle, VkPipelineCache cache, uint32_t count,
                                 const VkComputePipelineCreateInfo *infos,
                                 const VkAllocationCallbacks *allocator, VkPipeline *made)
{
    struct device *device = device_of(handle);
    VkResult result = device->CreateComputePipelines(handle, cache, count, infos, allocator, made);
    LOCKED();
    for (uint32_t i = 0; i < count; i++) {
        struct pipeline *pipeline =
            made[i] ? table_get(&device->pipelines, HANDLE(made[i]), sizeof *pipeline) : NULL;
        if (pipeline)
            describe(device, pipeline, &infos[i].stage);
    }
    return result;
}

static void destroy_pipeline(VkDevice handle, VkPipeline pipeline,
                             const VkAllocationCallbacks *allocator)
{
    struct device *device = device_of(handle);
    {
        LOCKED();
        table_remove(&device->pipelines, HANDLE(pipeline));
    }
    device->DestroyPipeline(handle, pipeline, allocator);
}

static VkResult name_object(VkDevice handle, const VkDebugUtilsObjectNameInfoEXT *info)
{
    struct device *device = device_of(handle);
    if (info->pObjectName && info->pObjectName[0]) {
        LOCKED();
        struct pipeline *pipeline = table_find(&device->pipelines, info->objectHandle);
        struct module *module = table_find(&device->modules, info->objectHandle);
        if (pipeline && info->objectType == VK_OBJECT_TYPE_PIPELINE)
            pipeline->name = gpu_keep(info->pObjectName);
        if (module && info->objectType == VK_OBJECT_TYPE_SHADER_MODULE)
            module->name = gpu_keep(info->pObjectName);
    }
    return device->SetDebugUtilsObjectNameEXT ? device->SetDebugUtilsObjectNameEXT(handle, info)
                                              : VK_SUCCESS;
}

void pipelines_forget(struct device *device)
{
    table_clear(&device->modules);
    table_clear(&device->pipelines);
}

const struct override pipeline_overrides[] = {
    OVERRIDE(CreateShaderModule, create_module),
    OVERRIDE(DestroyShaderModule, destroy_module),
    OVERRIDE(CreateComputePipelines, create_pipelines),
    OVERRIDE(DestroyPipeline, destroy_pipeline),
    OVERRIDE(SetDebugUtilsObjectNameEXT, name_object),
    {0},
};
