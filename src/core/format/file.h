/* The layout of a trace file. docs/format.md is the specification. */
#ifndef CORE_FORMAT_FILE_H
#define CORE_FORMAT_FILE_H

#include "core/common.h"
#include "core/hash.h"

#define FILE_MAGIC "\x89SONDE\r\n"
#define BLOCK_MARKER "\xB7SND"

enum {
    FILE_VERSION = 1
};

/* Required features. */
enum {
    FEATURE_ZSTD = 1 << 0,
    FEATURES_KNOWN = FEATURE_ZSTD
};

struct file_header {
    char magic[8];
    uint32_t version;
    uint32_t required;
    char required_names[48]; /* so that an older reader can say what it lacks */
};

/* A process's definitions from this id on are not read. It bounds what a file can make a reader
 * hold. */
enum {
    MAX_DEFINITION_ID = 1 << 18
};

enum block_type {
    BLOCK_DICTIONARY = 1,
    BLOCK_EVENTS = 2,
    BLOCK_END = 3
};
enum column {
    COLUMN_TAGS,
    COLUMN_TIMES,
    COLUMN_PAYLOADS,
    COLUMN_COUNT
};

/* With smaller blocks a fuzzer runs faster, and reaches their limits. */
#ifdef SONDE_FUZZ
#define BLOCK_SCALE 1
#else
#define BLOCK_SCALE 32
#endif

enum {
    BLOCK_MAX_EVENTS = BLOCK_SCALE << 11,
    COLUMN_MAX_SIZE = BLOCK_SCALE << 15, /* bytes, uncompressed */
};

/* Followed by the columns. A column is compressed when it is stored in fewer bytes than it has. */
struct block_header {
    char marker[4];
    uint32_t type;
    uint32_t size[COLUMN_COUNT];
    uint32_t stored_size[COLUMN_COUNT];
    uint64_t tick_length; /* nanoseconds, with 32 bits of fraction */
    uint64_t first_tick;
    uint64_t last_tick;
    uint32_t body_checksum;
    uint32_t header_checksum;
};

_Static_assert(sizeof(struct file_header) == 64 && sizeof(struct block_header) == 64, "no padding");

static inline uint32_t checksum(const void *bytes, size_t size)
{
    return (uint32_t)hash_bytes(bytes, size);
}

static inline uint32_t block_header_checksum(const struct block_header *header)
{
    return checksum(header, offsetof(struct block_header, header_checksum));
}

/* The size of the block with its header, or 0 if the header is not sound. */
static inline size_t block_size(const struct block_header *header)
{
    if (memcmp(header->marker, BLOCK_MARKER, sizeof header->marker) != 0 ||
        header->header_checksum != block_header_checksum(header))
        return 0;
    size_t size = sizeof *header;
    for (int i = 0; i < COLUMN_COUNT; i++) {
        if (header->size[i] > COLUMN_MAX_SIZE || header->stored_size[i] > header->size[i])
            return 0;
        size += header->stored_size[i];
    }
    return size;
}

#endif
