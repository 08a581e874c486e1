/* The file's blocks: any header and any columns, with the checksums put right. Most mutations are
 * made inside one column, under its compression, so a real recording serves as a seed.
 *
 * Parser: tool/trace/blocks.c tool/trace/unpacker.c tool/trace/span_runs.c tool/trace/tail.c
 * Parser: core/format/payload.c tool/model/reader.c tool/model/definitions.c */
#include <zstd.h>

#include "core/format/file.h"
#include "fuzz.h"
#include "tool/trace/blocks.h"

enum {
    MOST_BLOCKS = 64,
    TAIL_SIZE = 256
};

static size_t body_size(const struct block_header *header)
{
    return (size_t)header->stored_size[0] + header->stored_size[1] + header->stored_size[2];
}

/* The offset of one of the whole blocks, or 0. */
static size_t pick_block(const uint8_t *bytes, size_t size, unsigned choice)
{
    size_t offsets[MOST_BLOCKS];
    size_t count = 0;
    struct block_header header;
    for (size_t at = sizeof(struct file_header); count < MOST_BLOCKS && at + sizeof header <= size;
         at += sizeof header + body_size(&header)) {
        memcpy(&header, bytes + at, sizeof header);
        if (body_size(&header) > 0 && body_size(&header) <= size - at - sizeof header)
            offsets[count++] = at;
    }
    return count ? offsets[choice % count] : 0;
}

/* Returns the input's new size, or 0 if the column is unsound or no longer fits. */
static size_t mutate_column(uint8_t *bytes, size_t size, size_t capacity, size_t block, int column)
{
    static uint8_t plain[COLUMN_MAX_SIZE];
    static uint8_t packed[COLUMN_MAX_SIZE];
    struct block_header header;
    memcpy(&header, bytes + block, sizeof header);
    uint8_t *stored = bytes + block + sizeof header;
    for (int i = 0; i < column; i++)
        stored += header.stored_size[i];
    size_t old_size = header.stored_size[column];
    size_t plain_size = header.size[column];
    if (plain_size == 0 || plain_size > sizeof plain)
        return 0;
    if (old_size == plain_size)
        memcpy(plain, stored, plain_size);
    else if (ZSTD_decompress(plain, plain_size, stored, old_size) != plain_size)
        return 0;

    plain_size = LLVMFuzzerMutate(plain, plain_size, MIN(plain_size + 256, sizeof plain));
    size_t new_size = MIN(ZSTD_compress(packed, sizeof packed, plain, plain_size, 1), plain_size);
    if (size - old_size + new_size > capacity)
        return 0;
    memmove(stored + new_size, stored + old_size, size - (size_t)(stored - bytes) - old_size);
    memcpy(stored, new_size < plain_size ? packed : plain, new_size);
    header.size[column] = (uint32_t)plain_size;
    header.stored_size[column] = (uint32_t)new_size;
    memcpy(bytes + block, &header, sizeof header);
    return size - old_size + new_size;
}

/* One mutation in four is of the file as it is stored. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed)
{
    int column = (int)(seed % (COLUMN_COUNT + 1));
    size_t block = column < COLUMN_COUNT ? pick_block(bytes, size, seed / (COLUMN_COUNT + 1)) : 0;
    size_t mutated = block ? mutate_column(bytes, size, capacity, block, column) : 0;
    return mutated ? mutated : LLVMFuzzerMutate(bytes, size, capacity);
}

/* As `sonde top` begins. */
static void read_tail(void *path)
{
    struct block_reader *reader =
        blocks_open(path, NEW(struct file_state), (struct follower){.tail_size = TAIL_SIZE});
    for (struct block_view block = {0}; blocks_next(reader, &block);)
        continue;
}

void fuzz(struct text input)
{
    char *bytes = (char *)text_copy(input).bytes;
    struct block_header header;
    for (size_t at = sizeof(struct file_header); at + sizeof header <= input.size;) {
        memcpy(&header, bytes + at, sizeof header);
        size_t size = MIN(body_size(&header), input.size - at - sizeof header);
        header.body_checksum = checksum(bytes + at + sizeof header, size);
        header.header_checksum = block_header_checksum(&header);
        memcpy(bytes + at, &header, sizeof header);
        at += sizeof header + size;
    }
    const char *path = fuzz_file((struct text){bytes, input.size});
    fuzz_part(read_tail, (void *)path);
    fuzz_reader(path, (uint8_t)input.size);
}
