/* The vocabulary of I/O events. The values are stored in traces. */
#ifndef CORE_FORMAT_IO_H
#define CORE_FORMAT_IO_H

#include "core/common.h"

enum io_op {
    IO_OTHER,
    IO_FILE_READ,
    IO_FILE_WRITE,
    IO_NETWORK_READ,
    IO_NETWORK_WRITE,
    IO_DATABASE_QUERY,
    IO_CACHE_LOAD,
    IO_CACHE_STORE,
    IO_FILE_MAP, /* only the probe sees these three */
    IO_FILE_ADVISE,
    IO_FILE_SYNC,
    IO_OP_LIMIT
};

enum io_device {
    IO_DEVICE_UNKNOWN,
    IO_DEVICE_SSD,
    IO_DEVICE_HDD,
    IO_DEVICE_NETWORK,
    IO_DEVICE_MEMORY,
    IO_DEVICE_CACHE,
    IO_DEVICE_PIPE,
    IO_DEVICE_TERMINAL,
    IO_DEVICE_LIMIT
};

/* How an operation was seen, which decides whether the kernel's own totals hold its bytes. */
enum io_via {
    IO_VIA_MONITOR,   /* the program reported it, and the probe may have seen the same bytes */
    IO_VIA_CALL,      /* read() and its like: in the kernel's totals */
    IO_VIA_STDIO,     /* bytes delivered; the kernel counts what filled or emptied the buffer */
    IO_VIA_UNCOUNTED, /* recv(), mmap() and their like, which the kernel leaves out */
    IO_VIA_LIMIT
};

enum io_outcome {
    IO_DONE,
    IO_FAILED,
    IO_CANCELLED,
    IO_ABANDONED,
    IO_OUTCOME_LIMIT
};

/* A number that this version does not know reads as number 0. */
const char *io_op_name(uint64_t op);
const char *io_device_name(uint64_t device);
const char *io_via_name(uint64_t via);
const char *io_outcome_name(uint64_t outcome);

#endif
