/* Records how the program asks about agents, and finds their names and limits. */
#include "target/probes/hsa/hsa.h"

struct iteration {
    visitor *visit;
    void *data;
};

int agent_kind(uint64_t agent)
{
    int device = -1;
    hsa.agent_get_info(agent, AGENT_DEVICE, &device);
    return device == DEVICE_CPU   ? SONDE_AGENT_CPU
           : device == DEVICE_GPU ? SONDE_AGENT_GPU
                                  : SONDE_AGENT_OTHER;
}

static status describe(uint64_t agent, void *unused)
{
    char name[64 + 1] = "";
    hsa.agent_get_info(agent, AGENT_NAME, name);
    sonde_device_agent(hsa_runtime, agent, agent_kind(agent), name);
    return 0;
}

void describe_agents(void)
{
    hsa.iterate_agents(describe, NULL);
}

static status find_group_size(uint64_t region, void *limit)
{
    int segment = SEGMENT_GLOBAL;
    size_t size = 0;
    if (hsa.region_get_info(region, POOL_SEGMENT, &segment) == 0 && segment == POOL_SEGMENT_GROUP &&
        hsa.region_get_info(region, POOL_SIZE, &size) == 0)
        *(uint32_t *)limit = (uint32_t)MIN(size, UINT32_MAX);
    return 0;
}

/* The limit on a grid's product is left out: ROCr can only state 32 bits, and runs larger ones. */
void agent_limits(uint64_t agent, sonde_aql_context *limits)
{
    uint16_t workgroup[PACKET_AXES] = {0};
    hsa.agent_get_info(agent, AGENT_WORKGROUP_MAX_DIM, workgroup);
    for (size_t i = 0; i < PACKET_AXES; i++)
        limits->workgroup_max_dim[i] = workgroup[i];
    hsa.agent_get_info(agent, AGENT_WORKGROUP_MAX_SIZE, &limits->workgroup_max_size);
    hsa.agent_get_info(agent, AGENT_GRID_MAX_DIM, limits->grid_max_dim);
    hsa.iterate_regions(agent, find_group_size, &limits->group_segment_max_size);
}

static status count_agent(uint64_t agent, void *count)
{
    ++*(uint64_t *)count;
    return 0;
}

static status visit_agent(uint64_t agent, void *data)
{
    const struct iteration *iteration = data;
    sonde_device_agent_iterate_visit(hsa_runtime, agent, agent_kind(agent));
    return iteration->visit(agent, iteration->data);
}

static status iterate_agents(visitor *visit, void *data)
{
    uint64_t count = 0;
    if (!visit || hsa.iterate_agents(count_agent, &count) != 0)
        return hsa.iterate_agents(visit, data);
    sonde_device_agent_iterate_begin(hsa_runtime, count);
    return hsa.iterate_agents(visit_agent, &(struct iteration){visit, data});
}

static status agent_get_info(uint64_t agent, int attribute, void *value)
{
    static const char *const names[] = {"name",
                                        "vendor_name",
                                        "feature",
                                        "machine_model",
                                        "profile",
                                        "default_float_rounding_mode",
                                        "wavefront_size",
                                        "workgroup_max_dim",
                                        "workgroup_max_size",
                                        "grid_max_dim",
                                        "grid_max_size",
                                        "fbarrier_max_size",
                                        "queues_max",
                                        "queue_min_size",
                                        "queue_max_size",
                                        "queue_type",
                                        "node",
                                        "device",
                                        "cache_size",
                                        "isa",
                                        "extensions",
                                        "version_major",
                                        "version_minor",
                                        "base_profile_default_float_rounding_modes",
                                        "fast_f16_operation"};
    status error = hsa.agent_get_info(agent, attribute, value);
    char number[16];
    snprintf(number, sizeof number, "%#x", (unsigned)attribute); /* a vendor's */
    sonde_device_agent_get_info(hsa_runtime, agent,
                                (size_t)attribute < COUNT_OF(names) ? names[attribute] : number,
                                error_of(error, (char[64]){0}));
    return error;
}

void wrap_agents(struct hsa_functions *wrappers)
{
    wrappers->iterate_agents = iterate_agents;
    wrappers->agent_get_info = agent_get_info;
}
