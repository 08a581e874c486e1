/* The names of what io.h numbers. */
#include "core/format/io.h"

#define NAME_IN(names, number) (names)[(number) < COUNT_OF(names) ? (number) : 0]

const char *io_op_name(uint64_t op)
{
    static const char *const names[IO_OP_LIMIT] = {
        "other",         "file_read",      "file_write", "network_read",
        "network_write", "database_query", "cache_load", "cache_store",
        "file_map",      "file_advise",    "file_sync"};
    return NAME_IN(names, op);
}

const char *io_device_name(uint64_t device)
{
    static const char *const names[IO_DEVICE_LIMIT] = {"unknown", "ssd",   "hdd",  "network",
                                                       "memory",  "cache", "pipe", "terminal"};
    return NAME_IN(names, device);
}

const char *io_via_name(uint64_t via)
{
    static const char *const names[IO_VIA_LIMIT] = {"monitor", "call", "stdio", "uncounted"};
    return NAME_IN(names, via);
}

const char *io_outcome_name(uint64_t outcome)
{
    static const char *const names[IO_OUTCOME_LIMIT] = {"done", "failed", "cancelled", "abandoned"};
    return NAME_IN(names, outcome);
}
