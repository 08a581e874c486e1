/* The AQL validator: a packet, the size of the buffer for its words, and an agent's limits.
 *
 * Parser: target/recorder/device/aql.c */
#include <sonde/aql.h>

#include "fuzz.h"

static bool find_kernel(uint64_t object, sonde_aql_kernel *kernel, void *described)
{
    *kernel = *(sonde_aql_kernel *)described;
    return object % 2 == 0;
}

static bool is_signal(uint64_t handle, void *unused)
{
    return handle % 2 == 0;
}

void fuzz(struct text input)
{
    struct {
        char packet[64];
        uint64_t detail_size;
        sonde_aql_kernel kernel;
        sonde_aql_context context;
    } given = {0};
    memcpy(&given, input.bytes, MIN(input.size, sizeof given));
    given.context.size = sizeof given.context;
    given.context.find_kernel = find_kernel;
    given.context.is_signal = is_signal;
    given.context.user_data = &given.kernel;
    size_t size = given.detail_size % 512 + 1;
    char *detail = allocate(size, 1);
    uint32_t broken = sonde_aql_validate(given.packet, &given.context, detail, size);
    if (strlen(detail) >= size ||
        broken != sonde_aql_validate(given.packet, &given.context, NULL, 0))
        abort();
}
