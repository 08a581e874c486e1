/* Does what the program's own drain would have. core/ring/journal.h says how. */
#include "tool/trace/recover.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/format/file.h"
#include "core/ring/snapshot.h"
#include "tool/base/output.h"
#include "tool/base/vector.h"

struct salvage {
    struct ring *ring; /* a private mapping */
    size_t size;
    struct clock clock;
    struct writer *writer;
    char *bytes;
    size_t used;
    size_t capacity;
};

static void end_salvage(void *context)
{
    struct salvage *salvage = context;
    if (salvage->ring)
        munmap(salvage->ring, salvage->size);
    writer_free(salvage->writer);
    free(salvage->bytes);
}

/* The drain holds memory of its own, so this must not end the job. */
static int keep_bytes(void *context, const void *bytes, size_t size)
{
    struct salvage *salvage = context;
    if (salvage->used + size > salvage->capacity) {
        char *grown = realloc(salvage->bytes, 2 * (salvage->used + size));
        if (!grown)
            return ENOMEM;
        salvage->bytes = grown;
        salvage->capacity = 2 * (salvage->used + size);
    }
    memcpy(salvage->bytes + salvage->used, bytes, size);
    salvage->used += size;
    return 0;
}

static uint64_t tick_length(void *context)
{
    return ((struct salvage *)context)->clock.settled;
}

/* A ring that is locked belongs to a program that still runs. */
static void map_ring(struct salvage *salvage, const char *path)
{
    struct stat status;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return;
    if (flock(file, LOCK_SH | LOCK_NB) == 0 && fstat(file, &status) == 0) {
        salvage->size = (size_t)status.st_size;
        void *mapped = mmap(NULL, salvage->size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
        salvage->ring = mapped == MAP_FAILED ? NULL : mapped;
    }
    flock(file, LOCK_UN);
    close(file);
}

static bool belongs_to(const struct journal *journal, const struct checkpoint *checkpoint, int file)
{
    struct stat status;
    struct block_header first;
    return fstat(file, &status) == 0 && checkpoint->file_size > 0 &&
           checkpoint->file_size <= (uint64_t)status.st_size &&
           pread(file, &first, sizeof first, sizeof(struct file_header)) == sizeof first &&
           checksum(&first, sizeof first) == journal->first_block;
}

/* Returns 0 or an errno. */
static int drain_rest_of(struct salvage *salvage, const struct journal *journal,
                         const struct checkpoint *checkpoint)
{
    struct ring *ring = salvage->ring;
    if (journal->overwrite)
        return snapshot_write(snapshot_copy(ring, ring->chunk_count), 1, salvage->writer,
                              &salvage->clock);
    struct drain *drain = drain_new(ring, salvage->size, 1, salvage->writer, &salvage->clock);
    if (!drain)
        return errno;
    drain_resume(drain, checkpoint);
    drain_finish(drain);
    return 0;
}

struct recovery recover(const char *path, int file)
{
    static const struct recovery nothing = {UINT64_MAX, {"", 0}};
    struct salvage *salvage = NEW(struct salvage);
    defer(end_salvage, salvage);
    map_ring(salvage, format("%s" RING_FILE_SUFFIX, followed_path(path)));
    uint32_t chunks = salvage->ring ? ring_check(salvage->ring, salvage->size) : 0;
    if (chunks == 0 || salvage->size < ring_file_size(chunks))
        return nothing;
    struct journal *journal = journal_of(salvage->ring, chunks);
    const struct checkpoint *checkpoint = journal_checkpoint(journal, chunks, journal->commits);
    if (!belongs_to(journal, checkpoint, file))
        return nothing;

    salvage->clock = (struct clock){.origin = journal->clock_origin,
                                    .settled = journal->tick_length,
                                    .stopped_at = MAX(journal->last_tick, 1)};
    salvage->writer = writer_new((struct writer_output){keep_bytes, NULL, tick_length, salvage});
    if (!salvage->writer || drain_rest_of(salvage, journal, checkpoint) != 0)
        fail("out of memory");
    writer_finish(salvage->writer);
    if (writer_error(salvage->writer))
        fail("out of memory");
    struct text whole = {salvage->bytes, salvage->used};
    return (struct recovery){checkpoint->file_size, text_after(whole, sizeof(struct file_header))};
}
