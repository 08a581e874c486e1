/* As much of NVML as Sonde needs. A driver may lack any call, and a card may refuse any. */
#include "tool/collect/cards/nvml.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "core/small_file.h"

/* NVML's own numbers and structs. Its calls return 0 for success. */
enum {
    CLOCK_OF_CORES = 1,
    CLOCK_OF_MEMORY = 2,
    SENSOR_ON_DIE = 0,
    REASON_POWER_CAP = 0x4,
    REASON_HARDWARE = 0x8,
    REASON_SOFTWARE_THERMAL = 0x20,
    REASON_HARDWARE_THERMAL = 0x40,
    REASON_POWER_BRAKE = 0x80
};

struct pci_info {
    char short_address[16];
    uint32_t domain;
    uint32_t bus;
    uint32_t device;
    uint32_t ids[2];
    char address[32];
};

struct memory_info {
    uint64_t total;
    uint64_t free;
    uint64_t used;
};

struct utilization {
    uint32_t cores;
    uint32_t memory;
};

struct process_info {
    uint32_t pid;
    uint64_t memory;
    uint32_t instances[2];
};

enum {
    MOST_PROCESSES = 256, /* on one card */
    MOST_ANCESTORS = 64
};

static bool ask(const struct nvml *nvml, const char *name, void *handle, void *answer)
{
    int (*call)(void *, void *) = dlsym(nvml->library, name);
    return call && call(handle, answer) == 0;
}

static int64_t number(const struct nvml *nvml, const char *name, void *handle)
{
    uint32_t answer = 0;
    return ask(nvml, name, handle, &answer) ? (int64_t)answer : UNKNOWN;
}

static int64_t long_number(const struct nvml *nvml, const char *name, void *handle)
{
    uint64_t answer = 0;
    return ask(nvml, name, handle, &answer) ? (int64_t)(answer & INT64_MAX) : UNKNOWN;
}

static int64_t number_of(const struct nvml *nvml, const char *name, void *handle, int which)
{
    int (*call)(void *, int, uint32_t *) = dlsym(nvml->library, name);
    uint32_t answer = 0;
    return call && call(handle, which, &answer) == 0 ? (int64_t)answer : UNKNOWN;
}

static struct card_reading describe(const struct nvml *nvml, void *handle, uint32_t index)
{
    struct card_reading card = card_unread();
    struct pci_info pci = {0};
    if (ask(nvml, "nvmlDeviceGetPciInfo_v3", handle, &pci))
        snprintf(card.address, sizeof card.address, "%04x:%02x:%02x.0", pci.domain, pci.bus,
                 pci.device);
    else
        snprintf(card.address, sizeof card.address, "GPU %u", index);
    int (*get_name)(void *, char *, uint32_t) = dlsym(nvml->library, "nvmlDeviceGetName");
    if (!get_name || get_name(handle, card.name, sizeof card.name) != 0)
        snprintf(card.name, sizeof card.name, "NVIDIA GPU");
    card.name[sizeof card.name - 1] = '\0';

    struct card_event *event = &card.event;
    event->max_clock_mhz = number_of(nvml, "nvmlDeviceGetMaxClockInfo", handle, CLOCK_OF_CORES);
    event->default_power_limit_mw =
        number(nvml, "nvmlDeviceGetPowerManagementDefaultLimit", handle);
    /* NVML states the clock of every kind of memory as half of its transfers. */
    int64_t mhz = number_of(nvml, "nvmlDeviceGetMaxClockInfo", handle, CLOCK_OF_MEMORY);
    int64_t bits = number(nvml, "nvmlDeviceGetMemoryBusWidth", handle);
    if (mhz > 0 && mhz <= UINT16_MAX && bits > 0 && bits <= UINT16_MAX)
        event->bandwidth = 2 * mhz * 1000000 * bits / 8;
    return card;
}

void nvml_open(struct nvml *nvml)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    int (*start)(void) = library ? dlsym(library, "nvmlInit_v2") : NULL;
    if (!start || start() != 0)
        return;
    nvml->library = library;
    int (*get_count)(uint32_t *) = dlsym(library, "nvmlDeviceGetCount_v2");
    int (*get_handle)(uint32_t, void **) = dlsym(library, "nvmlDeviceGetHandleByIndex_v2");
    uint32_t count = 0;
    if (!get_count || !get_handle || get_count(&count) != 0)
        return;
    for (uint32_t i = 0; i < MIN(count, (uint32_t)MOST_CARDS); i++) {
        void *handle = NULL;
        if (get_handle(i, &handle) == 0)
            nvml->cards[nvml->count++] = (struct nvml_card){handle, describe(nvml, handle, i)};
    }
}

static bool descends_from_recorder(int64_t pid)
{
    for (int i = 0; i < MOST_ANCESTORS && pid > 1; i++) {
        char path[64];
        char status[512];
        snprintf(path, sizeof path, "/proc/%d/status", (int)pid);
        small_file_read(path, status, sizeof status);
        pid = number_named(status, "PPid:");
        if (pid == getpid())
            return true;
    }
    return false;
}

/* A program on Vulkan is listed under graphics. */
static bool lists_program(const struct nvml *nvml, void *handle)
{
    static const char *const lists[] = {"nvmlDeviceGetComputeRunningProcesses_v3",
                                        "nvmlDeviceGetGraphicsRunningProcesses_v3"};
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        int (*call)(void *, uint32_t *, struct process_info *) = dlsym(nvml->library, lists[list]);
        struct process_info processes[MOST_PROCESSES];
        uint32_t count = MOST_PROCESSES;
        if (!call || call(handle, &count, processes) != 0)
            continue;
        for (uint32_t i = 0; i < MIN(count, (uint32_t)MOST_PROCESSES); i++) {
            if (descends_from_recorder(processes[i].pid))
                return true;
        }
    }
    return false;
}

/* Idle clocks, and those that the user has chosen, are no throttling. */
static int64_t throttling_of(const struct nvml *nvml, void *handle)
{
    int64_t reasons = long_number(nvml, "nvmlDeviceGetCurrentClocksEventReasons", handle);
    if (reasons < 0)
        reasons = long_number(nvml, "nvmlDeviceGetCurrentClocksThrottleReasons", handle);
    if (reasons < 0)
        return UNKNOWN;
    return (reasons & REASON_POWER_CAP ? THROTTLED_BY_POWER_LIMIT : 0) |
           (reasons & (REASON_SOFTWARE_THERMAL | REASON_HARDWARE_THERMAL) ? THROTTLED_BY_HEAT : 0) |
           (reasons & (REASON_HARDWARE | REASON_POWER_BRAKE) ? THROTTLED_BY_HARDWARE : 0);
}

struct card_reading nvml_read(struct nvml *nvml, size_t card)
{
    void *handle = nvml->cards[card].handle;
    struct card_reading *lasting = &nvml->cards[card].lasting;
    lasting->event.is_used = lasting->event.is_used || lists_program(nvml, handle);

    struct card_reading reading = *lasting;
    struct card_event *event = &reading.event;
    struct memory_info memory = {0};
    if (ask(nvml, "nvmlDeviceGetMemoryInfo", handle, &memory)) {
        event->memory_total = (int64_t)(memory.total & INT64_MAX);
        event->memory_used = (int64_t)(memory.used & INT64_MAX);
    }
    struct utilization utilization = {0};
    if (ask(nvml, "nvmlDeviceGetUtilizationRates", handle, &utilization))
        event->busy = utilization.cores;
    event->clock_mhz = number_of(nvml, "nvmlDeviceGetClockInfo", handle, CLOCK_OF_CORES);
    event->memory_clock_mhz = number_of(nvml, "nvmlDeviceGetClockInfo", handle, CLOCK_OF_MEMORY);
    event->celsius = number_of(nvml, "nvmlDeviceGetTemperature", handle, SENSOR_ON_DIE);
    event->throttling = throttling_of(nvml, handle);
    event->power_mw = number(nvml, "nvmlDeviceGetPowerUsage", handle);
    event->power_limit_mw = number(nvml, "nvmlDeviceGetEnforcedPowerLimit", handle);
    /* Last, since the reading's time is taken next. */
    event->energy_mj = long_number(nvml, "nvmlDeviceGetTotalEnergyConsumption", handle);
    return reading;
}

/* The library stays loaded: it may have threads of its own. */
void nvml_close(struct nvml *nvml)
{
    int (*stop)(void) = nvml->library ? dlsym(nvml->library, "nvmlShutdown") : NULL;
    if (stop)
        stop();
}
