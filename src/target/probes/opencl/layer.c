/* The ICD loader's way into the layer; and contexts, whose count stands for the runtime's. */
#include "target/probes/opencl/opencl.h"

cl_icd_dispatch next;
sonde_runtime *opencl_runtime;

static struct table contexts;

void count_reference(struct table *table, const void *handle)
{
    struct counted *state = table_find(table, HANDLE(handle));
    if (state)
        state->references++;
}

void *drop_reference(struct table *table, const void *handle)
{
    struct counted *state = table_find(table, HANDLE(handle));
    return state && state->references > 0 && --state->references == 0 ? state : NULL;
}

static void describe(cl_device_id device)
{
    char name[256] = "";
    char version[256] = "";
    cl_device_type type = 0;
    next.clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name - 1, name, NULL);
    next.clGetDeviceInfo(device, CL_DRIVER_VERSION, sizeof version - 1, version, NULL);
    next.clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    bool is_cpu = type & CL_DEVICE_TYPE_CPU;
    sonde_runtime *runtime = sonde_runtime_new(&(sonde_runtime_info){
        sizeof(sonde_runtime_info), "OpenCL", name, version,
        is_cpu ? SONDE_FIDELITY_FUNCTIONAL : SONDE_FIDELITY_HARDWARE_CONFORMANT});
    sonde_device_agent(runtime, HANDLE(device),
                       is_cpu                      ? SONDE_AGENT_CPU
                       : type & CL_DEVICE_TYPE_GPU ? SONDE_AGENT_GPU
                                                   : SONDE_AGENT_OTHER,
                       name);
    if (opencl_runtime) {
        sonde_runtime_free(runtime); /* the trace has its fidelity */
    } else if (runtime) {
        opencl_runtime = runtime;
        gpu_at_exit(completions_settle);
    }
}

static cl_context adopt(cl_context context)
{
    enum {
        MAX_DEVICES = 64
    };
    LOCKED();
    struct counted *state = context ? table_get(&contexts, HANDLE(context), sizeof *state) : NULL;
    if (!state)
        return context;
    state->references = 1;
    cl_device_id devices[MAX_DEVICES];
    size_t size = 0;
    if (next.clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof devices, devices, &size) !=
        CL_SUCCESS)
        size = 0;
    for (size_t i = 0; i < size / sizeof(cl_device_id); i++)
        describe(devices[i]);
    sonde_device_runtime_init(opencl_runtime, contexts.count);
    return context;
}

typedef void context_callback(const char *, const void *, size_t, void *);

static cl_context create_context(const cl_context_properties *properties, cl_uint count,
                                 const cl_device_id *devices, context_callback *callback,
                                 void *data, cl_int *error)
{
    return adopt(next.clCreateContext(properties, count, devices, callback, data, error));
}

static cl_context create_context_of_type(const cl_context_properties *properties,
                                         cl_device_type type, context_callback *callback,
                                         void *data, cl_int *error)
{
    return adopt(next.clCreateContextFromType(properties, type, callback, data, error));
}

static cl_int retain_context(cl_context context)
{
    LOCKED();
    count_reference(&contexts, context);
    return next.clRetainContext(context);
}

static cl_int release_context(cl_context context)
{
    completions_settle();
    {
        LOCKED();
        if (drop_reference(&contexts, context)) {
            table_remove(&contexts, HANDLE(context));
            sonde_device_runtime_shutdown(opencl_runtime, contexts.count);
        }
    }
    return next.clReleaseContext(context);
}

ENTRY_POINT cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size,
                                  void *param_value, size_t *param_value_size_ret)
{
    const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (param_name != CL_LAYER_API_VERSION || (param_value && param_value_size < sizeof version))
        return CL_INVALID_VALUE;
    if (param_value)
        memcpy(param_value, &version, sizeof version);
    if (param_value_size_ret)
        *param_value_size_ret = sizeof version;
    return CL_SUCCESS;
}

ENTRY_POINT cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
                               cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret)
{
    static cl_icd_dispatch own;
    enum {
        ENTRIES = sizeof own / sizeof(void *)
    };
    if (!SONDE_RECORDING() || own.clCreateContext) /* the second, if it was listed twice */
        return CL_INVALID_OPERATION;
    if (num_entries < ENTRIES) {
        gpu_refuse("OpenCL", "Use an ICD loader for OpenCL 3.0, such as ocl-icd 2.3.",
                   "its loader has only %u functions.", num_entries);
        return CL_INVALID_VALUE;
    }
    own = next = *target_dispatch;
    own.clCreateContext = create_context;
    own.clCreateContextFromType = create_context_of_type;
    own.clRetainContext = retain_context;
    own.clReleaseContext = release_context;
    wrap_queues(&own);
    wrap_commands(&own);
    wrap_memory(&own);
    *layer_dispatch_ret = &own;
    *num_entries_ret = ENTRIES;
    return CL_SUCCESS;
}
