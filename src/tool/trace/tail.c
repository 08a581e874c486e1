/* Walks a file's block headers. */
#include "tool/trace/tail.h"

#include <fcntl.h>
#include <unistd.h>

#include "core/format/events.h"
#include "core/format/file.h"

enum {
    HEAD_SIZE = 64 << 10,
    BLOCK_COST = 256, /* to open one takes as long as to read so many bytes */
    CUTS_PER_TAIL = 16,
    CUTS_KEPT = CUTS_PER_TAIL + 2,
    WINDOW_SIZE = 4096 /* an idle recording has many blocks in one page */
};

/* A place where the tail could begin. */
struct cut {
    uint64_t offset;
    uint64_t cost; /* of all before it */
    uint64_t time;
};

struct window {
    uint64_t offset;
    size_t size;
    char bytes[WINDOW_SIZE];
};

static bool read_header(int file, struct window *window, uint64_t offset,
                        struct block_header *header)
{
    if (offset + sizeof *header > window->offset + window->size) {
        size_t wanted = MAX(WINDOW_SIZE - offset % WINDOW_SIZE, sizeof *header);
        ssize_t got = pread(file, window->bytes, wanted, (off_t)offset);
        window->offset = offset;
        window->size = (size_t)MAX(got, 0);
    }
    if (offset + sizeof *header > window->offset + window->size)
        return false;
    memcpy(header, window->bytes + (offset - window->offset), sizeof *header);
    return true;
}

static void keep_block(struct tail *tail, uint64_t offset, uint64_t size)
{
    struct extent *last = tail->before.count ? &tail->before.items[tail->before.count - 1] : NULL;
    if (last && last->offset + last->size == offset)
        last->size += size;
    else
        *vector_push(&tail->before) = (struct extent){offset, size};
}

static void end_before(struct tail *tail, uint64_t offset)
{
    while (tail->before.count > 0 && tail->before.items[tail->before.count - 1].offset >= offset)
        tail->before.count--;
    vector_each (extent, &tail->before)
        extent->size = MIN(extent->size, offset - extent->offset);
}

struct tail tail_find(int file, uint64_t size)
{
    struct tail tail = {0};
    struct window window = {0};
    struct block_header header;
    struct cut at = {sizeof(struct file_header)};
    struct cut cuts[CUTS_KEPT] = {at};
    size_t count = 1;
    /* Reading ahead would pull the whole file into memory, and might push a model out. */
    posix_fadvise(file, 0, 0, POSIX_FADV_RANDOM);
    for (size_t stored = 0;
         read_header(file, &window, at.offset, &header) && (stored = block_size(&header));) {
        if (at.cost - cuts[(count - 1) % CUTS_KEPT].cost > size / CUTS_PER_TAIL)
            cuts[count++ % CUTS_KEPT] = at;
        if (header.type == BLOCK_DICTIONARY || at.offset < HEAD_SIZE)
            keep_block(&tail, at.offset, stored);
        at.offset += stored;
        at.cost += BLOCK_COST + header.size[COLUMN_TAGS] + header.size[COLUMN_TIMES] +
                   header.size[COLUMN_PAYLOADS];
        at.time = MAX(at.time, ticks_to_ns(header.last_tick, header.tick_length));
    }
    posix_fadvise(file, 0, 0, POSIX_FADV_NORMAL);

    struct cut chosen = {0};
    for (size_t i = count - MIN(count, (size_t)CUTS_KEPT); i < count; i++) {
        if (i > 0 && at.cost - cuts[i % CUTS_KEPT].cost >= size)
            chosen = cuts[i % CUTS_KEPT];
    }
    tail.offset = chosen.offset;
    tail.after_ns = chosen.time;
    end_before(&tail, chosen.offset);
    return tail;
}
