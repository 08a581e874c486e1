/* Creates, compresses into, and puts in place the file that a recording goes to. */
#include "tool/collect/trace_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "core/format/paths.h"
#include "tool/base/job.h"
#include "tool/base/output.h"
#include "tool/trace/running.h"

/* Columns repeat in long runs or not at all. Searching harder saves little, and the time comes out
 * of the program's cores. */
enum {
    COMPRESSION_LEVEL = 1,
    HASH_LOG = 10,
    SHORTEST_MATCH = 7,
    MAX_SIBLINGS = 1000
};

static int write_all(void *context, const void *bytes, size_t size)
{
    const struct trace_file *file = context;
    for (size_t done = 0; done < size;) {
        ssize_t written = write(file->descriptor, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return errno;
        done += (size_t)MAX(written, 0);
    }
    return 0;
}

static size_t compress(void *context, void *out, size_t capacity, const void *in, size_t size)
{
    struct trace_file *file = context;
    size_t stored = ZSTD_compress2(file->zstd, out, capacity, in, size);
    return ZSTD_isError(stored) ? 0 : stored;
}

static uint64_t tick_length(void *context)
{
    return clock_tick_length(&((struct trace_file *)context)->clock);
}

static void free_file(void *context)
{
    struct trace_file *file = context;
    if (file->descriptor >= 0)
        close(file->descriptor);
    writer_free(file->writer);
    ZSTD_freeCCtx(file->zstd);
}

static int create_new(const char *path)
{
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static void open_descriptor(struct trace_file *file)
{
    struct stat status;
    file->path = file->wanted;
    file->is_regular = stat(file->wanted, &status) != 0 || S_ISREG(status.st_mode);
    if (!file->is_regular) {
        file->descriptor = open(file->wanted, O_WRONLY | O_CLOEXEC);
        return;
    }
    file->descriptor = create_new(file->wanted);
    if (file->descriptor >= 0 || errno != EEXIST || access(file->wanted, W_OK) != 0)
        return;
    for (int number = 1; number < MAX_SIBLINGS; number++) {
        file->path = partial_path(file->wanted, number);
        file->descriptor = create_new(file->path);
        if (file->descriptor >= 0 || errno != EEXIST)
            return;
    }
}

struct trace_file *trace_file_create(const char *path)
{
    struct trace_file *file = NEW(struct trace_file);
    *file = (struct trace_file){
        .wanted = followed_path(path), .descriptor = -1, .clock = clock_start()};
    defer(free_file, file);
    open_descriptor(file);
    if (file->descriptor < 0)
        fail("cannot write %s: %s", path, strerror(errno));
    if (file->is_regular)
        running_mark(file->descriptor);
    file->zstd = ZSTD_createCCtx();
    if (file->zstd) {
        ZSTD_CCtx_setParameter(file->zstd, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
        ZSTD_CCtx_setParameter(file->zstd, ZSTD_c_hashLog, HASH_LOG);
        ZSTD_CCtx_setParameter(file->zstd, ZSTD_c_minMatch, SHORTEST_MATCH);
        file->writer = writer_new((struct writer_output){write_all, compress, tick_length, file});
    }
    int error = file->writer ? writer_error(file->writer) : ENOMEM;
    if (error) {
        trace_file_discard(file);
        fail("cannot write %s: %s", path, strerror(error));
    }
    return file;
}

void trace_file_discard(struct trace_file *file)
{
    if (file->is_regular && file->path)
        unlink(file->path);
    file->path = NULL;
}

static void replace_earlier(struct trace_file *file, bool keep)
{
    struct stat status;
    bool is_empty = stat(file->wanted, &status) != 0 || status.st_size == 0;
    file->kept = NULL;
    if (!is_empty && (keep || !is_trace_file(file->wanted))) {
        char place[PATH_MAX];
        bool moved = path_for_earlier(file->wanted, place) && rename(file->wanted, place) == 0;
        file->kept = moved ? format("%s", place) : file->wanted;
    }
    if (file->kept != file->wanted && rename(file->path, file->wanted) == 0)
        file->path = file->wanted;
}

void trace_file_close(struct trace_file *file, bool has_events, bool succeeded)
{
    writer_finish(file->writer);
    file->error = writer_error(file->writer);
    if (close(file->descriptor) != 0 && !file->error)
        file->error = errno;
    file->descriptor = -1;
    if (file->path == file->wanted)
        return;
    struct stat status;
    bool is_placeholder = stat(file->wanted, &status) == 0 && status.st_size == 0;
    file->kept = file->wanted;
    if (is_placeholder || (has_events && !file->error))
        replace_earlier(file, !succeeded);
    else if (!has_events)
        trace_file_discard(file);
}
