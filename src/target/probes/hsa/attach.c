/* ROCr calls OnLoad() with the tables that all of its functions are called through. */
#include "target/probes/hsa/hsa.h"

/* ROCm 5.6 put two functions into the middle of AMD's table, and kept its major version. Only the
 * table's size tells. Since then functions have only been added at the end. */
enum {
    CORE_SIZE = 1016,
    AMD_SIZE_5_2 = 400,
    AMD_SIZE_5_5 = 424,
    AMD_SIZE_5_6 = 456,
    AMD_SIZE_7_0 = 608,
    FIRST_STEP_WITH_DESCRIPTORS = 0x10, /* of AMD's table, for hsa_amd_queue_create() */
    AMD_SIZE_WITH_DESCRIPTORS = 712,
    INSERTED_AT = 16,
    INSERTED = 2,
    FIRST_SOUND_OVERFLOW = 2, /* ROCm 6.0; see held_back_read_index() */
    NEWEST_ROOT = 3,
    NEWEST_TABLE = 2
};

#define AT(member, index)                                                                 \
    {                                                                                     \
        offsetof(struct hsa_functions, member), sizeof hsa.member / sizeof(void *), index \
    }

struct place {
    size_t offset;
    size_t count; /* 0 ends the list */
    size_t index;
};

static const struct place core_places[] = {
    AT(init, 0),
    AT(shut_down, 1),
    AT(system_get_info, 2),
    AT(iterate_agents, 5),
    AT(agent_get_info, 6),
    AT(queue_create, 7),
    AT(queue_destroy, 9),
    AT(load_read_index, 11),
    AT(store_write_index, 15),
    AT(swap_write_index, 17),
    AT(add_write_index, 21),
    AT(store_read_index, 25),
    AT(iterate_regions, 27),
    AT(region_get_info, 28),
    AT(memory_allocate, 33),
    AT(memory_free, 34),
    AT(memory_copy, 35),
    AT(signal_create, 37),
    AT(signal_destroy, 38),
    AT(signal_load, 40),
    AT(signal_store, 41),
    AT(signal_wait, 43),
    AT(signal_subtract, 67),
    AT(executable_destroy, 84),
    AT(executable_freeze, 86),
    AT(symbol_get_info, 93),
    AT(iterate_symbols, 94),
    AT(status_string, 95),
    {0},
};

/* As from ROCm 5.6. */
static const struct place amd_places[] = {
    AT(profile_queue, 2),
    AT(profile_copies, 3),
    AT(dispatch_time, 4),
    AT(copy_time, 5),
    AT(watch_signal, 7),
    AT(set_mask, 10),
    AT(pool_get_info, 11),
    AT(pool_allocate, 13),
    AT(pool_free, 14),
    AT(async_copy, 15),
    AT(async_copy_on_engine, 16),
    AT(amd_signal_create, 33),
    AT(signal_attach, 35),
    AT(intercept_create, 37),
    AT(intercept_register, 38),
    AT(set_priority, 39),
    {0},
};

static const struct place descriptor_places[] = {AT(create_queues, 86), {0}};

struct hsa_functions hsa;
sonde_runtime *hsa_runtime;

static uint64_t references;

const char *error_of(status error, char room[64])
{
    const char *text = NULL;
    if (error && hsa.status_string(error, &text) == 0 && text)
        snprintf(room, 64, "%.*s", (int)strcspn(text, ":"), text);
    else if (error)
        snprintf(room, 64, "error %#x", (unsigned)error);
    return error ? room : NULL;
}

static status init(void)
{
    status error = hsa.init();
    if (!error)
        sonde_device_runtime_init(hsa_runtime,
                                  __atomic_add_fetch(&references, 1, __ATOMIC_RELAXED));
    return error;
}

static status shut_down(void)
{
    completions_settle();
    status error = hsa.shut_down();
    if (!error)
        sonde_device_runtime_shutdown(hsa_runtime,
                                      __atomic_sub_fetch(&references, 1, __ATOMIC_RELAXED));
    return error;
}

static void exchange(struct api_table *table, const struct place *places, bool lacks_inserted,
                     const struct hsa_functions *wrappers)
{
    for (const struct place *place = places; place->count; place++) {
        size_t index = place->index;
        if (lacks_inserted && index >= INSERTED_AT && index < INSERTED_AT + INSERTED)
            continue;
        index -= lacks_inserted && index >= INSERTED_AT ? INSERTED : 0;
        for (size_t i = 0; i < place->count; i++) {
            size_t offset = place->offset + i * sizeof(void *);
            void *wrapper = NULL;
            memcpy(&wrapper, (const char *)wrappers + offset, sizeof wrapper);
            memcpy((char *)&hsa + offset, &table->functions[index + i], sizeof(void *));
            if (wrapper)
                table->functions[index + i] = wrapper;
        }
    }
}

static bool is_known(const struct api_tables *tables)
{
    if (tables->version.major > NEWEST_ROOT || tables->version.size < sizeof *tables)
        return false;
    uint32_t size = tables->amd->version.size;
    return tables->core->version.major <= NEWEST_TABLE && tables->core->version.size >= CORE_SIZE &&
           tables->amd->version.major <= NEWEST_TABLE &&
           (size == AMD_SIZE_5_2 || size == AMD_SIZE_5_5 || size >= AMD_SIZE_5_6);
}

static sonde_runtime *describe_runtime(const struct api_tables *tables)
{
    /* Without the kernel's driver, or that of WSL, something else is playing the device. */
    bool has_device = access("/dev/kfd", F_OK) == 0 || access("/dev/dxg", F_OK) == 0;
    char revision[32];
    snprintf(revision, sizeof revision, "table %u.%u", tables->amd->version.major,
             tables->amd->version.size);
    return sonde_runtime_new(&(sonde_runtime_info){
        sizeof(sonde_runtime_info), "HSA", "ROCr", revision,
        has_device ? SONDE_FIDELITY_HARDWARE_CONFORMANT : SONDE_FIDELITY_PROTOCOL});
}

ENTRY_POINT bool OnLoad(struct api_tables *tables);
ENTRY_POINT void OnUnload(void);

bool OnLoad(struct api_tables *tables)
{
    OWN_WORK();
    if (!SONDE_RECORDING() || references > 0) /* the second, if it was listed twice */
        return true;
    if (!is_known(tables)) {
        gpu_refuse("HSA",
                   "Sonde knows the tables of ROCm 5.2 to 6, and those that only add to them.",
                   "its table of functions, of version %u, has a layout that Sonde does not know.",
                   tables->version.major);
        return true;
    }
    struct hsa_functions wrappers = {.init = init, .shut_down = shut_down};
    wrap_agents(&wrappers);
    wrap_memory(&wrappers);
    wrap_signals(&wrappers, tables->amd->version.size <= AMD_SIZE_7_0);
    wrap_kernels(&wrappers);
    wrap_queues(&wrappers);
    wrap_indexes(&wrappers, tables->amd->version.major < FIRST_SOUND_OVERFLOW);
    exchange(tables->core, core_places, false, &wrappers);
    exchange(tables->amd, amd_places, tables->amd->version.size < AMD_SIZE_5_6, &wrappers);
    if (tables->amd->version.step >= FIRST_STEP_WITH_DESCRIPTORS &&
        tables->amd->version.size >= AMD_SIZE_WITH_DESCRIPTORS)
        exchange(tables->amd, descriptor_places, false, &wrappers);
    if (!hsa_runtime) {
        hsa_runtime = describe_runtime(tables);
        gpu_at_exit(completions_settle); /* HIP never shuts the runtime down */
    }
    references = 1; /* this runs inside the first hsa_init() */
    sonde_device_runtime_init(hsa_runtime, references);
    describe_agents();
    return true;
}

void OnUnload(void)
{
    completions_forget();
}
