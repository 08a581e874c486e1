/* The ring that a program leaves when it dies, with the checksum that ties it to a trace put right.
 *
 * The input is the journal and its checkpoints, and then the start of each chunk in turn.
 *
 * Parser: tool/trace/recover.c */
#include <fcntl.h>
#include <unistd.h>

#include "core/format/file.h"
#include "core/ring/journal.h"
#include "fuzz.h"
#include "tool/base/files.h"
#include "tool/trace/recover.h"

enum {
    CHUNKS = RING_MIN_CHUNKS,
    BYTES_PER_CHUNK = 1024
};

static void put(int file, size_t offset, const void *bytes, size_t size)
{
    if (pwrite(file, bytes, size, (off_t)offset) != (ssize_t)size)
        abort();
}

static int open_sized(const char *path, size_t size)
{
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || ftruncate(file, (off_t)size) != 0)
        abort();
    fuzz_close_later(file);
    return file;
}

void fuzz(struct text input)
{
    const char *path = format("%s/trace", folder_for_scratch());
    int trace = open_sized(path, sizeof(struct file_header) + sizeof(struct block_header));
    int ring = open_sized(format("%s" RING_FILE_SUFFIX, path), ring_file_size(CHUNKS));
    put(ring, offsetof(struct ring, magic), &(uint64_t){RING_MAGIC}, sizeof(uint64_t));
    put(ring, offsetof(struct ring, chunk_count), &(uint32_t){CHUNKS}, sizeof(uint32_t));

    struct text part = {input.bytes, MIN(input.size, ring_file_size(CHUNKS) - ring_size(CHUNKS))};
    put(ring, ring_size(CHUNKS), part.bytes, part.size);
    uint64_t first_block = checksum(&(struct block_header){0}, sizeof(struct block_header));
    put(ring, ring_size(CHUNKS) + offsetof(struct journal, first_block), &first_block,
        sizeof first_block);
    for (uint32_t i = 0; i < CHUNKS; i++) {
        input = text_after(input, part.size);
        part = (struct text){input.bytes, MIN(input.size, (size_t)BYTES_PER_CHUNK)};
        put(ring, ring_size(i), part.bytes, part.size);
    }
    recover(path, trace);
}
