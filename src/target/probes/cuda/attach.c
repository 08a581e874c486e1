/* The driver calls InitializeInjection() as it starts. CUPTI then shows calls as they are made, and
 * hands over the device's records in buffers. */
#include "target/probes/cuda/cuda.h"

sonde_runtime *cuda_runtime;

static void refuse(const char *call, int error)
{
    const char *name = "an unknown error";
    cupti.get_result_string(error, &name);
    if (error == ERROR_SUBSCRIBED || error == ERROR_TOO_MANY)
        gpu_refuse("CUDA", "Run without the other profiler. The CPU's side is recorded as usual.",
                   "CUPTI serves one tool at a time, and already has one.");
    else
        gpu_refuse("CUDA",
                   "The driver must be as new as CUPTI. SONDE_CUPTI chooses another libcupti.so.",
                   "%s gave %s.", call, name);
}

static void attach(void)
{
    OWN_WORK();
    uint32_t version = SONDE_RECORDING() ? cupti_load() : 0;
    if (!version)
        return;
    void *subscriber = NULL;
    int error = cupti.subscribe(&subscriber, observe_call, NULL);
    if (error) {
        refuse("cuptiSubscribe", error);
        return;
    }
    char revision[16];
    snprintf(revision, sizeof revision, "%u", version);
    cuda_runtime = sonde_runtime_new(&(sonde_runtime_info){
        sizeof(sonde_runtime_info), "CUDA", "CUPTI", revision, SONDE_FIDELITY_HARDWARE_CONFORMANT});
    error = records_start();
    if (error) {
        cupti.unsubscribe(subscriber);
        refuse("enabling its records", error);
        return;
    }
    sonde_device_runtime_init(cuda_runtime, 1);
    choose_calls(subscriber);
}

ENTRY_POINT int InitializeInjection(void);

int InitializeInjection(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, attach);
    return 1;
}
