/* The rules of sonde/aql.h. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include <sonde/aql.h>

#include "core/sized.h"
#include "target/recorder/device/packet.h"

enum {
    ACQUIRE_SHIFT = 9,
    RELEASE_SHIFT = 11,
    RESERVED_SHIFT = 13,
    NO_SCOPE = 3,          /* the one value of two bits that names none */
    KERNARG_ALIGNMENT = 16 /* whatever the kernel asks for */
};

static const char AXES[] = "xyz";

struct verdict {
    uint32_t broken;
    char *detail;
    size_t room;
};

PRINTF_LIKE(3) static void object(struct verdict *verdict, uint32_t rule, const char *format, ...)
{
    char words[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);
    if (verdict->room > 0) {
        size_t used = strlen(verdict->detail);
        snprintf(verdict->detail + used, verdict->room - used, "%s%s", used ? "; " : "", words);
    }
    verdict->broken |= rule;
}

static void check_signal(struct verdict *verdict, const sonde_aql_context *context,
                         const char *role, uint64_t handle)
{
    if (handle && context->is_signal && !context->is_signal(handle, context->user_data))
        object(verdict, SONDE_AQL_UNKNOWN_SIGNAL, "unknown %s signal %#" PRIx64, role, handle);
}

static void check_limit(struct verdict *verdict, const char *what, char axis,
                        unsigned __int128 size, uint64_t limit)
{
    if (limit && size > limit)
        object(verdict, SONDE_AQL_AGENT_LIMIT, "%s%s%.1s exceeds the agent's limit of %" PRIu64,
               what, axis ? " " : "", &axis, limit);
}

static void check_geometry(struct verdict *verdict, const sonde_aql_context *context,
                           const struct packet *packet)
{
    unsigned dimensions = packet->setup & PACKET_DIMENSION_BITS;
    if (dimensions == 0)
        object(verdict, SONDE_AQL_DIMENSIONS, "dimensions are 0, not 1 to 3");
    unsigned __int128 in_workgroup = 1;
    unsigned __int128 in_grid = 1;
    for (unsigned i = 0; i < PACKET_AXES; i++) {
        uint32_t workgroup = packet->workgroup[i];
        uint32_t grid = packet->grid[i];
        if (workgroup == 0 || grid == 0)
            object(verdict, SONDE_AQL_ZERO_SIZE, "%s size %c is zero",
                   workgroup ? "grid" : "workgroup", AXES[i]);
        else if (dimensions > 0 && i >= dimensions && (workgroup > 1 || grid > 1))
            object(verdict, SONDE_AQL_UNUSED_AXIS, "unused axis %c has size %" PRIu32 ", not 1",
                   AXES[i], MAX(workgroup, grid));
        check_limit(verdict, "workgroup size", AXES[i], workgroup, context->workgroup_max_dim[i]);
        check_limit(verdict, "grid size", AXES[i], grid, context->grid_max_dim[i]);
        in_workgroup *= workgroup;
        in_grid *= grid;
    }
    check_limit(verdict, "the workgroup", 0, in_workgroup, context->workgroup_max_size);
    check_limit(verdict, "the grid", 0, in_grid, context->grid_max_size);
    check_limit(verdict, "the group segment", 0, packet->group_segment_size,
                context->group_segment_max_size);
}

static void check_kernel(struct verdict *verdict, const sonde_aql_context *context,
                         const struct packet *packet)
{
    sonde_aql_kernel kernel = {0};
    if (!packet->kernel_object ||
        (context->find_kernel &&
         !context->find_kernel(packet->kernel_object, &kernel, context->user_data)))
        object(verdict, SONDE_AQL_UNKNOWN_KERNEL, "unknown kernel object %#" PRIx64,
               packet->kernel_object);
    if (packet->group_segment_size < kernel.group_segment_size)
        object(verdict, SONDE_AQL_GROUP_SEGMENT,
               "the group segment has %" PRIu32 " bytes, and the kernel needs %" PRIu32,
               packet->group_segment_size, kernel.group_segment_size);
    uint32_t alignment = MAX(kernel.kernarg_alignment, (uint32_t)KERNARG_ALIGNMENT);
    if (packet->kernarg_address % alignment)
        object(verdict, SONDE_AQL_KERNARG_ALIGNMENT,
               "kernargs at %#" PRIx64 " are not aligned to %" PRIu32 " bytes",
               packet->kernarg_address, alignment);
}

static void find_errors(struct verdict *verdict, const sonde_aql_context *context,
                        const struct packet *packet)
{
    unsigned type = packet_type(packet);
    if ((packet->header >> ACQUIRE_SHIFT & NO_SCOPE) == NO_SCOPE)
        object(verdict, SONDE_AQL_FENCE_SCOPE, "the acquire fence scope is 3, not 0 to 2");
    if ((packet->header >> RELEASE_SHIFT & NO_SCOPE) == NO_SCOPE)
        object(verdict, SONDE_AQL_FENCE_SCOPE, "the release fence scope is 3, not 0 to 2");
    if (type == PACKET_KERNEL_DISPATCH) {
        check_geometry(verdict, context, packet);
        check_kernel(verdict, context, packet);
    } else if (type != PACKET_AGENT_DISPATCH) {
        for (size_t i = 0; i < COUNT_OF(packet->dependencies); i++)
            check_signal(verdict, context, "dependency", packet->dependencies[i]);
    }
    check_signal(verdict, context, "completion", packet->completion_signal);
}

static void find_warnings(struct verdict *verdict, const struct packet *packet)
{
    unsigned type = packet_type(packet);
    bool is_kernel = type == PACKET_KERNEL_DISPATCH;
    bool in_body =
        is_kernel ? packet->setup > PACKET_DIMENSION_BITS || packet->reserved
                  : packet->barrier_reserved || (type != PACKET_AGENT_DISPATCH && packet->setup);
    if (in_body || packet->header >> RESERVED_SHIFT)
        object(verdict, SONDE_AQL_RESERVED_BITS, "reserved bits are set");
    for (unsigned i = 0; is_kernel && i < PACKET_AXES; i++) {
        if (packet->grid[i] > 0 && packet->grid[i] < packet->workgroup[i])
            object(verdict, SONDE_AQL_SMALL_GRID,
                   "grid size %c is %" PRIu32 ", smaller than its workgroup of %u", AXES[i],
                   packet->grid[i], packet->workgroup[i]);
    }
}

uint32_t sonde_aql_validate(const void *packet, const sonde_aql_context *context, char *detail,
                            size_t detail_size)
{
    struct verdict verdict = {0, detail, detail ? detail_size : 0};
    if (verdict.room > 0)
        detail[0] = '\0';
    struct packet copy = {PACKET_INVALID};
    if (packet)
        memcpy(&copy, packet, sizeof copy);
    sonde_aql_context known;
    if (!copy_sized(&known, sizeof known, context)) {
        object(&verdict, SONDE_AQL_CONTEXT, SIZED_REFUSAL, "sonde_aql_context");
        return verdict.broken;
    }

    unsigned type = packet_type(&copy);
    if (type == PACKET_INVALID) {
        object(&verdict, SONDE_AQL_TYPE, "the packet type is INVALID: it is not published yet");
    } else if (type >= PACKET_TYPE_LIMIT) {
        object(&verdict, SONDE_AQL_TYPE, "unknown packet type %u", type);
    } else if (type != PACKET_VENDOR) {
        find_errors(&verdict, &known, &copy);
        find_warnings(&verdict, &copy);
    }
    return verdict.broken;
}
