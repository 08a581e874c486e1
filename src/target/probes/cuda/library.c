/* Finds and loads libcupti. */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>

#include "target/probes/cuda/cuda.h"

#define LIBRARY_VARIABLE "SONDE_CUPTI"

struct cupti_functions cupti;

static const struct {
    const char *name;
    void *slot;
} imports[] = {
    {"cuptiGetVersion", &cupti.get_version},
    {"cuptiGetResultString", &cupti.get_result_string},
    {"cuptiSubscribe", &cupti.subscribe},
    {"cuptiUnsubscribe", &cupti.unsubscribe},
    {"cuptiGetCallbackName", &cupti.get_callback_name},
    {"cuptiEnableCallback", &cupti.enable_callback},
    {"cuptiActivityRegisterTimestampCallback", &cupti.register_clock},
    {"cuptiActivityRegisterCallbacks", &cupti.register_buffers},
    {"cuptiActivityEnable", &cupti.enable},
    {"cuptiActivityDisable", &cupti.disable},
    {"cuptiActivityFlushAll", &cupti.flush},
    {"cuptiActivityGetNextRecord", &cupti.next_record},
    {"cuptiActivityGetNumDroppedRecords", &cupti.dropped_records},
    {"cuptiGetGraphNodeId", &cupti.graph_node_id},
};

struct search {
    const char *prefix;
    char path[PATH_MAX];
};

static int match_loaded(struct dl_phdr_info *info, size_t size, void *context)
{
    struct search *search = context;
    const char *slash = strrchr(info->dlpi_name, '/');
    if (!slash || !starts_with(slash + 1, search->prefix))
        return 0;
    snprintf(search->path, sizeof search->path, "%s", info->dlpi_name);
    return 1;
}

static void *open_in(const char *root, const char *folder)
{
    static const char *const names[] = {"libcupti.so", "libcupti.so.13", "libcupti.so.12",
                                        "libcupti.so.11.8"};
    void *library = NULL;
    for (size_t i = 0; root && !library && i < COUNT_OF(names); i++) {
        char path[PATH_MAX + 64];
        snprintf(path, sizeof path, "%s%s%s", root, folder, names[i]);
        library = dlopen(path, RTLD_LAZY);
    }
    return library;
}

/* The program's own copy comes first, since two in one process get in each other's way. */
static void *open_cupti(void)
{
    struct search own = {"libcupti.so"};
    if (dl_iterate_phdr(match_loaded, &own))
        return dlopen(own.path, RTLD_LAZY);
    struct search runtime = {"libcudart.so"};
    const char *beside = dl_iterate_phdr(match_loaded, &runtime) ? runtime.path : NULL;
    if (beside)
        *strrchr(runtime.path, '/') = '\0';
    const char *const places[][2] = {
        {beside, "/"},
        {beside, "/../../cuda_cupti/lib/"}, /* NVIDIA's wheels */
        {beside, "/../extras/CUPTI/lib64/"},
        {"", ""},
        {getenv("CUDA_HOME"), "/lib64/"},
        {getenv("CUDA_HOME"), "/extras/CUPTI/lib64/"},
        {"/usr/local/cuda", "/lib64/"},
        {"/usr/local/cuda", "/extras/CUPTI/lib64/"},
    };
    void *library = NULL;
    for (size_t i = 0; !library && i < COUNT_OF(places); i++)
        library = open_in(places[i][0], places[i][1]);
    return library;
}

uint32_t cupti_load(void)
{
    static const char hint[] =
        "Install the CUPTI of the program's CUDA, from 11.8 to 13, or set " LIBRARY_VARIABLE
        " to the path of its libcupti.so.";
    const char *chosen = getenv(LIBRARY_VARIABLE);
    void *library = chosen && *chosen ? dlopen(chosen, RTLD_LAZY) : open_cupti();
    const char *problem = dlerror();
    if (!library) {
        gpu_refuse("CUDA", hint, "%s.", chosen && *chosen ? problem : "libcupti was not found");
        return 0;
    }
    for (size_t i = 0; i < COUNT_OF(imports); i++) {
        void *function = dlsym(library, imports[i].name);
        memcpy(imports[i].slot, &function, sizeof function);
        if (!function) {
            dlerror();
            gpu_refuse("CUDA", hint, "this libcupti has no %s.", imports[i].name);
            return 0;
        }
    }
    uint32_t version = 0;
    if (cupti.get_version(&version) == 0 && version >= OLDEST_CUPTI && version <= NEWEST_CUPTI)
        return version;
    gpu_refuse("CUDA", hint, "Sonde does not know the records of CUPTI version %u.", version);
    return 0;
}
