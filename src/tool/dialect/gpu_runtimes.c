/* The variables by which each GPU runtime loads a tool, and the names of its calls. */
#include "tool/dialect/gpu_runtimes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tool/base/machine.h"

/* Each returns what is in the way, or NULL. */
typedef const char *offer_function(environment *variables, const char *probe);

static void set_default(environment *variables, const char *name, const char *value)
{
    if (!*environment_get(variables, name))
        environment_set(variables, name, value);
}

/* For a runtime that takes one tool only. */
static const char *take_place(environment *variables, const char *name, const char *probe)
{
    const char *other = environment_get(variables, name);
    if (*other && strcmp(other, probe) != 0)
        return format("%s names another tool", name);
    environment_set(variables, name, probe);
    return NULL;
}

static const char *offer_to_hsa(environment *variables, const char *probe)
{
    const char *others = environment_get(variables, "HSA_TOOLS_LIB");
    environment_set(variables, "HSA_TOOLS_LIB",
                    format("%s%s\"%s\"", others, *others ? " " : "", probe));
    set_default(variables, "HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1"); /* from ROCm 6.1 */
    return NULL;
}

static const char *offer_to_vulkan(environment *variables, const char *probe)
{
    /* The loader ignores the second variable where the first is set. */
    environment_append(variables,
                       *environment_get(variables, "VK_LAYER_PATH") ? "VK_LAYER_PATH"
                                                                    : "VK_ADD_LAYER_PATH",
                       format("%.*s", (int)(strrchr(probe, '/') - probe), probe), false);
    environment_append(variables, "VK_INSTANCE_LAYERS", "VK_LAYER_SONDE_trace", true);
    set_default(variables, "GGML_VK_DEBUG_MARKERS", "1"); /* ggml then names its pipelines */
    return NULL;
}

static const char *offer_to_opencl(environment *variables, const char *probe)
{
    environment_append(variables, "OPENCL_LAYERS", probe, false);
    return NULL;
}

static const char *offer_to_cuda(environment *variables, const char *probe)
{
    const char *obstacle = take_place(variables, "CUDA_INJECTION64_PATH", probe);
    if (!obstacle)
        environment_preload(variables, probe, false); /* to see another profiler ask for CUPTI */
    return obstacle;
}

static const char *offer_to_nvtx(environment *variables, const char *probe)
{
    return take_place(variables, "NVTX_INJECTION64_PATH", probe);
}

static const struct {
    const char *runtime;
    const char *probe;
    const char *library; /* NULL for one that is compiled into the program */
    offer_function *offer;
} runtimes[] = {
    {"HSA", "hsa", "libhsa-runtime64.so.1", offer_to_hsa},
    {"Vulkan", "vulkan", "libvulkan.so.1", offer_to_vulkan},
    {"OpenCL", "opencl", "libOpenCL.so.1", offer_to_opencl},
    {"CUDA", "cuda", "libcuda.so.1", offer_to_cuda},
    {"NVTX", "nvtx", NULL, offer_to_nvtx},
};

/* A program may still bring its own copy. Loading the library to find out would run its code. */
static bool system_lacks(const char *library)
{
    int file = open("/etc/ld.so.cache", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    struct stat about;
    size_t size = fstat(file, &about) == 0 ? (size_t)about.st_size : 0;
    void *cache = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (cache == MAP_FAILED)
        return false;
    bool is_missing = !memmem(cache, size, library, strlen(library) + 1);
    munmap(cache, size);
    return is_missing;
}

gpu_offers gpu_offer_probes(environment *variables)
{
    gpu_offers offers = {0};
    environment_preload(variables, probe_path("nodes"), false);
    for (size_t i = 0; i < COUNT_OF(runtimes); i++) {
        const char *probe = optional_probe_path(runtimes[i].probe);
        const char *obstacle = probe ? runtimes[i].offer(variables, probe)
                                     : "this Sonde was built without its headers";
        const char *library = runtimes[i].library;
        const char *remark = obstacle || !library || !system_lacks(library)
                                 ? obstacle
                                 : format("the system has no %s", library);
        *vector_push(&offers) =
            (struct gpu_probe_event){text_of(runtimes[i].runtime), !obstacle, text_of(remark)};
    }
    return offers;
}

bool gpu_call_launches_graph(const char *name)
{
    return strncmp(name, "cu", strlen("cu")) == 0 && strstr(name, "GraphLaunch");
}

bool gpu_call_waits(const char *name)
{
    return strncmp(name, "cu", strlen("cu")) == 0 && strstr(name, "Synchronize");
}
